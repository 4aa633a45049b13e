"""Runs: one per report and period. Built, approved, paused and cancelled are separate facts."""

import hashlib
import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from sqlalchemy import and_, func, or_, select

from sendledger.core.message import WAITING_STATES
from sendledger.core.setting_types import DAY
from sendledger.ledger.db.dialects import insert
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.events import subscriptions, writing
from sendledger.ledger.messages import contents, intake, labelling
from sendledger.ledger.messages.intake import NewMessage
from sendledger.ledger.messages.snapshots import APPROVED, RELEASED, SUPERSEDED, WITH_RUNS, in_state
from sendledger.ledger.messages.sweeps import BATCH
from sendledger.ledger.tables import actions, ledger, messages, plans, recipients, runs

r = runs.c
_STATUS_FACTS = {"cancelled_at", "error", "built_at", "paused_at", "hold", "approved_at"}

#: A key among a run's `inputs`.
CONFIRMED = "confirmed"
RESTORED_REASON = "The ledger was restored from a backup, and this run may have been sent since."
MAY_BE_CORRECTED_REASON = (
    "The ledger was restored from a backup. Approve this run unless it was corrected since, "
    "as the provider cannot tell who has had a correction."
)


@dataclass(frozen=True, slots=True)
class Run:
    id: int
    report: str
    period: str
    revision: int
    created_at: float
    due_at: float
    expires_at: float
    open_until: float
    plan_id: str | None
    template_digest: str | None
    source_digest: str | None
    rows_digest: str | None
    as_of: str | None
    accounting: str | None = field(repr=False)
    warning: str | None
    total: int | None
    built: int
    build_after: float
    error: str | None
    hold: str | None
    built_at: float | None
    approved_at: float | None
    paused_at: float | None
    cancelled_at: float | None
    superseded_at: float | None
    erased: str | None = field(repr=False)
    inputs: str | None = field(default=None, repr=False)
    again_from: int | None = None
    rebuild_by: str | None = None
    rebuild_error: str | None = None
    is_watched: bool | None = None

    @property
    def name(self) -> str:
        revision = f"/r{self.revision}" if self.revision > 1 else ""
        return f"{self.report}/{self.period}{revision}"

    @property
    def exact_name(self) -> str:
        """Names this revision only, where a first revision's `name` stands for the latest."""
        return f"{self.report}/{self.period}/r{self.revision}"

    @property
    def awaits_approval(self) -> bool:
        return bool(self.hold and not self.approved_at and not self.cancelled_at)

    @property
    def key_prefix(self) -> str:
        """How the keys of its own messages begin."""
        return f"{self.report}/{self.period}/r{self.revision}/"

    def leaves_out(self, address: str) -> bool:
        return bool(self.erased and _digest(address) in self.erased)

    def is_over(self, now: float) -> bool:
        """Nothing that is built for it from now on would be sent."""
        return bool(self.superseded_at or now >= self.expires_at)

    def needs_another_try(self, now: float) -> bool:
        """Its build failed, or no worker built it in time."""
        return not (self.built_at or self.cancelled_at) and bool(self.error or self.is_over(now))

    @property
    def is_confirmed(self) -> bool:
        """A person asked for it after seeing its inputs, so any others must hold it."""
        return CONFIRMED in json.loads(self.inputs or "{}")

    @property
    def status(self) -> str:
        """The one fact that matters most now."""
        if self.cancelled_at:
            return "cancelled"
        if self.error:
            return "failed"
        if not self.built_at:
            return "building"
        if self.paused_at:
            return "paused"
        return "awaiting approval" if self.awaits_approval else "released"


def start(
    tx: Transaction,
    report: str,
    period: str,
    due_at: float,
    expires_at: float,
    approval_reason: str | None,
    revision: int = 1,
) -> tuple[Run, bool]:
    """The period's run, and whether it was made now."""
    made = tx.execute(
        insert(tx.dialect, runs)
        .values(report=report, period=period, revision=revision, created_at=tx.now)
        .values(hold=approval_reason)
        .values(due_at=due_at, expires_at=expires_at, open_until=expires_at)
        .on_conflict_do_nothing()
        .returning(r.id)
    ).first()
    return find(tx, report, period)[0], made is not None


def supersede_older(tx: Transaction, run: Run) -> None:
    older = (r.report == run.report, r.period < run.period, r.open_until > tx.now)
    tx.execute(runs.update().where(*older).values(superseded_at=tx.now))


def unbuilt(tx: Transaction) -> list[Run]:
    """Return the unbuilt runs that are still worth building, the oldest period first."""
    query = select(runs).where(
        r.open_until > tx.now,
        r.expires_at > tx.now,
        *(fact.is_(None) for fact in (r.built_at, r.cancelled_at, r.superseded_at)),
    )
    return [Run(**row) for row in tx.execute(query.order_by(r.period)).mappings()]


def unreleased(tx: Transaction, run_id: int | None = None) -> list[Run]:
    """Runs that are unbuilt, unapproved or paused, and not cancelled. The latest come first."""
    query = select(runs).where(r.cancelled_at.is_(None), ~RELEASED)
    query = query if run_id is None else query.where(r.id == run_id)
    rows = tx.execute(query.order_by(r.period.desc(), r.id.desc()))
    return [Run(**row) for row in rows.mappings()]


def take_unbuilt(tx: Transaction, reports: Collection[str], lease: float) -> Run | None:
    """Lease a run to build. A second builder would do no harm, but would work in vain."""
    for run in unbuilt(tx):
        if run.report in reports and run.build_after <= tx.now:
            free = runs.update().where(r.id == run.id, r.build_after == run.build_after)
            if tx.execute(free.values(build_after=tx.now + lease)).rowcount:
                return run
    return None


def take_rebuild(tx: Transaction, reports: Collection[str], lease: float) -> Run | None:
    """Lease a run that someone has asked a worker to rebuild."""
    asked = (r.open_until > tx.now, r.rebuild_by.is_not(None), r.build_after <= tx.now)
    for run_id in tx.execute(select(r.id).where(*asked, r.report.in_(reports))).scalars().all():
        free = runs.update().where(r.id == run_id, *asked)
        if tx.execute(free.values(build_after=tx.now + lease)).rowcount:
            return get(tx, run_id)
    return None


def unsaved(
    report: str, period: str, revision: int, now: float, lifetime: float, **facts: Any
) -> Run:
    """A run that is in no ledger, to ask what would happen to it."""
    values: dict[str, Any] = dict.fromkeys(each.name for each in fields(Run))
    values.update(id=0, report=report, period=period, revision=revision, built=0, build_after=0)
    values.update(created_at=now, due_at=now, expires_at=now + lifetime, open_until=now + lifetime)
    return Run(**values | facts)


def find(
    tx: Transaction, report: str | None = None, period: str | None = None, limit: int = 1
) -> list[Run]:
    """The latest first."""
    query = select(runs).order_by(r.period.desc(), r.revision.desc(), r.id.desc()).limit(limit)
    if report is not None:
        query = query.where(r.report == report)
    if period:
        query = query.where(r.period == period)
    return [Run(**row) for row in tx.execute(query).mappings()]


def report_names(tx: Transaction) -> list[str]:
    return list(tx.execute(select(r.report).distinct().order_by(r.report)).scalars())


def get(tx: Transaction, run_id: int, *, lock: bool = False) -> Run:
    query = select(runs).where(r.id == run_id)
    return Run(**tx.execute(query.with_for_update() if lock else query).mappings().one())


def update(tx: Transaction, run_id: int, **facts: Any) -> None:
    is_heard = not _STATUS_FACTS.isdisjoint(facts) and subscriptions.wanted(tx)
    before = get(tx, run_id, lock=True) if is_heard else None
    tx.execute(runs.update().where(r.id == run_id).values(facts))
    if before and (after := replace(before, **facts)).status != before.status:
        why = {"failed": after.error, "awaiting approval": after.hold}.get(after.status)
        writing.run_moved(tx, run_id, before.status, after.status, why)
        is_watched = after.status == "released" and "run.finished" in subscriptions.wanted(tx)
        tx.execute(runs.update().where(r.id == run_id).values(is_watched=is_watched))


def keep_open(tx: Transaction, run_id: int, until: float) -> None:
    tx.execute(runs.update().where(r.id == run_id, r.open_until < until).values(open_until=until))


def previous(tx: Transaction, run: Run) -> Run | None:
    """The latest earlier run that was released, which makes it fair to compare with."""
    let_go = (r.built_at.is_not(None), r.cancelled_at.is_(None), APPROVED)
    earlier = select(r.id).where(
        r.report == run.report, r.period < run.period, r.total > 0, *let_go
    )
    found = tx.execute(earlier.order_by(r.period.desc(), r.revision.desc()).limit(1)).scalar()
    return get(tx, found) if found else None


def was_ever_approved(tx: Transaction, report: str, made_since: float = 0) -> bool:
    """Approving a run that had no mail to look at does not count."""
    approved = select(r.id).where(r.report == report, r.approved_at.is_not(None), r.total > 0)
    return tx.execute(approved.where(r.created_at >= made_since).limit(1)).first() is not None


def has_mail_to_send(tx: Transaction, run: Run) -> bool:
    """Whether any of its messages is being sent, or waits and has not expired."""
    waits = and_(messages.c.expires_at > tx.now, ~func.coalesce(SUPERSEDED, False))
    moving = or_(in_state("sending"), and_(in_state(*WAITING_STATES), waits))
    found = select(messages.c.seq).select_from(WITH_RUNS).where(messages.c.run_id == run.id, moving)
    return tx.execute(found.limit(1)).first() is not None


def expired_while_held(tx: Transaction, run: Run) -> bool:
    """A redrive gives a message a new life, and so makes an approval worth giving again."""
    is_over = run.awaits_approval and bool(run.built_at) and run.is_over(tx.now)
    return is_over and not has_mail_to_send(tx, run)


def has_newer_period(tx: Transaction, run: Run) -> bool:
    newer = select(r.id).where(r.report == run.report, r.period > run.period)
    return tx.execute(newer.where(r.cancelled_at.is_(None)).limit(1)).first() is not None


def restored_at(tx: Transaction) -> float | None:
    time: float | None = tx.execute(select(ledger.c.restored_at)).scalar_one()
    return time


def pin_plan(tx: Transaction, run_id: int, plan_id: str, data: bytes, **facts: Any) -> bool:
    """Store the rows and templates that the build will use, unless a plan is pinned already."""
    if is_free := get(tx, run_id, lock=True).plan_id is None:
        tx.execute(plans.insert().values(run_id=run_id, data=data))
        update(tx, run_id, plan_id=plan_id, built=0, error=None, **facts)
    return is_free


def load_plan(tx: Transaction, run_id: int) -> bytes | None:
    return tx.execute(select(plans.c.data).where(plans.c.run_id == run_id)).scalar()


def can_add(current: Run, run: Run) -> bool:
    """False if another process has built more since `run` was read, or has discarded its plan."""
    same = (current.plan_id, current.built, current.error) == (run.plan_id, run.built, None)
    same = same and current.erased == run.erased  # An erased `cc` must leave the mail first.
    return same and not (current.cancelled_at or current.built_at)


def add_built(
    tx: Transaction, run: Run, new: Sequence[NewMessage], entries: int, lease: float
) -> Run:
    """Add the messages for the plan's next `entries`. The caller has locked the run."""
    intake.add_missing(tx, [each for each in new if not any(map(run.leaves_out, each.addresses))])
    if later := [each.expires_at or 0 for each in new if each.send_between or each.send_at]:
        # Mail that waits for its hour may outlast the run, and a late release prolongs it again.
        keep_open(tx, run.id, max(later) + 2 * DAY)
    built = run.built + entries
    update(tx, run.id, built=built, build_after=tx.now + lease)
    if built == run.total:
        update(tx, run.id, built_at=tx.now)
        tx.execute(plans.delete().where(plans.c.run_id == run.id))  # The messages hold it all now.
    return get(tx, run.id)


def fail(tx: Transaction, run: Run, error: str, retry_in: float) -> None:
    current = get(tx, run.id, lock=True)
    if current.plan_id == run.plan_id and not current.built_at:
        update(tx, run.id, error=error, build_after=tx.now + retry_in)


def discard_failed_build(tx: Transaction, run_id: int) -> int:
    """Delete a batch of what a failed build left; none of it was ever released.

    A message stays if a person decided about it or a restore put it in doubt, because the next
    build would otherwise bring it back as new.
    When nothing is left, the plan is unpinned, so that mended files can take its place.
    """
    if not (run := get(tx, run_id, lock=True)).error:
        return 0
    own = messages.c.key.startswith(run.key_prefix, autoescape=True)
    m = messages.c
    is_plain = (m.state != "sent", ~m.in_doubt, m.reason.is_distinct_from("dropped"))
    left = (m.run_id == run_id, own, m.cancelled_at.is_(None), *is_plain)
    seqs = tx.execute(select(messages.c.seq).where(*left).limit(BATCH)).scalars().all()
    # SQLite gives a deleted row's number to the next.
    tx.execute(actions.update().where(actions.c.seq.in_(seqs)).values(seq=None))
    labelling.remove(tx, seqs)
    contents.remove(tx, seqs)
    for table in (messages, recipients):
        tx.execute(table.delete().where(table.c.seq.in_(seqs)))
    if not seqs:
        tx.execute(plans.delete().where(plans.c.run_id == run_id))
        # An approval was for the figures that are discarded, not for those that follow.
        approved_at = None if run.plan_id else run.approved_at
        update(tx, run_id, plan_id=None, total=None, built=0, approved_at=approved_at)
        # Mended files are expected to differ.
        if run.plan_id and not (run.again_from or run.is_confirmed):
            update(tx, run_id, inputs=None)
    return len(seqs)


def add_approval_reason(tx: Transaction, run_id: int, why: str) -> None:
    """Hold the run for this reason. An approval given before it was known no longer counts."""
    held = get(tx, run_id, lock=True).hold or ""
    if why not in held:
        update(tx, run_id, hold=f"{held} {why}".strip(), approved_at=None)


def hold_unbuilt(tx: Transaction) -> int:
    """Hold unbuilt runs after a restore: they may have been built and sent after the backup."""
    return _hold_again(tx, _lock_unbuilt(tx), RESTORED_REASON)


def hold_built(tx: Transaction, run_ids: Collection[int]) -> int:
    """Hold built runs after a restore: a lost correction may have sent them under other ids."""
    found = [get(tx, run_id, lock=True) for run_id in sorted(run_ids)]
    return _hold_again(tx, [run for run in found if run.built_at], MAY_BE_CORRECTED_REASON)


def _hold_again(tx: Transaction, found: Sequence[Run], why: str) -> int:
    for run in found:
        add_approval_reason(tx, run.id, why)
        update(tx, run.id, approved_at=None)
    return len(found)


def leave_out(tx: Transaction, address: str) -> None:
    """Keep an erased address out of the runs that are being built from rows that still have it."""
    for run in _lock_unbuilt(tx):
        if not run.leaves_out(address):
            update(tx, run.id, erased=f"{run.erased or ''} {_digest(address)}".strip())


def _lock_unbuilt(tx: Transaction) -> list[Run]:
    query = select(runs).where(r.built_at.is_(None), r.cancelled_at.is_(None)).order_by(r.id)
    return [Run(**row) for row in tx.execute(query.with_for_update()).mappings()]


def _digest(address: str) -> str:
    return hashlib.sha256(address.encode(errors="replace")).hexdigest()[:16]
