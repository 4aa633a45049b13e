"""A run's roster: its recipients with their rows, and those of earlier runs who are absent.

Each roster carries its predecessor's absences forward, so one roster is a whole baseline.
"""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, and_, func, or_, select

from sendledger.ledger.db.dialects import insert
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.messages.snapshots import APPROVED, OLDEST_FIRST, in_state, m
from sendledger.ledger.reports import runs
from sendledger.ledger.reports.runs import Run, r
from sendledger.ledger.tables import absences, roster_members, rosters

h, p, a = rosters.c, roster_members.c, absences.c

#: Only a correction leaves a recipient `unchanged`, or `stopped` because a person cancelled.
Outcome = Literal["built", "unchanged", "stopped"]
#: Against the last period. Someone who has `returned` was missing from it.
Change = Literal["new", "returned", "readdressed"]
#: The causes of an absence that need a person. Any other is the name of a setting.
GONE, REJECTED = "gone", "rejected"
MISSING = (GONE, REJECTED)


class Roster(NamedTuple):
    id: int
    run_id: int
    shape: str
    totals: str
    last_period: str | None
    last_totals: str | None
    uses_previous: bool


class Member(NamedTuple):
    position: int
    slot: str
    group_key: str
    address: str | None
    is_copy: bool
    outcome: Outcome
    change: Change | None
    old_address: str | None
    totals: str
    cells: str | None
    previous: str | None


class Absence(NamedTuple):
    slot: str
    group_key: str
    address: str | None
    cause: str
    seen: str
    since: str
    last_run_id: int | None
    dead_slot: str | None = None


def of_run(tx: Transaction, run: Run) -> Roster | None:
    """None if it was pruned, or if the run was built before rosters were kept."""
    row = tx.execute(select(*h[Roster._fields]).where(h.plan_id == (run.plan_id or ""))).first()
    return Roster(*row) if row else None


def start(tx: Transaction, run: Run, **facts: Any) -> None:
    new = insert(tx.dialect, rosters).values(run_id=run.id, plan_id=run.plan_id, **facts)
    tx.execute(new.on_conflict_do_nothing())


def add_members(tx: Transaction, roster: Roster, new: Sequence[Member]) -> None:
    if rows := [{"roster_id": roster.id, **each._asdict()} for each in new]:
        tx.execute(insert(tx.dialect, roster_members).on_conflict_do_nothing(), rows)


def add_absences(
    tx: Transaction, roster: Roster, new: Sequence[tuple[Absence, str | None]]
) -> None:
    """Each comes with their last report, if that is to be kept."""
    if rows := [{"roster_id": roster.id, "previous": last, **each._asdict()} for each, last in new]:
        tx.execute(insert(tx.dialect, absences).on_conflict_do_nothing(), rows)


def next_position(tx: Transaction, roster: Roster) -> int:
    last = tx.execute(select(func.max(p.position)).where(p.roster_id == roster.id)).scalar()
    return 0 if last is None else int(last) + 1


def last_released(
    tx: Transaction, report: str, period: str | None = None, revision: int = 1
) -> Run | None:
    """The latest run before that revision whose mail was let go.

    A cancelled run counts if some of it was sent, as it is when a correction replaces it.
    """
    some_sent = select(m.seq).where(m.run_id == r.id, m.state == "sent").limit(1).scalar_subquery()
    has_roster = select(h.id).where(h.plan_id == r.plan_id).exists()
    query = select(r.id).where(
        r.report == report,
        r.built_at.is_not(None),
        or_(r.total > 0, has_roster),
        or_(and_(r.cancelled_at.is_(None), APPROVED), some_sent.is_not(None)),
    )
    if period:
        query = query.where(or_(r.period < period, and_(r.period == period, r.revision < revision)))
    found = tx.execute(query.order_by(r.period.desc(), r.revision.desc()).limit(1)).scalar()
    return runs.get(tx, found) if found else None


def corrected_by(tx: Transaction, run: Run) -> Run | None:
    """The last older revision that was released or, if none was, the last that was built."""
    if run.revision == 1:
        return None
    released = last_released(tx, run.report, run.period, run.revision)
    if released and released.period == run.period:
        return released
    older = (r.report == run.report, r.period == run.period, r.revision < run.revision)
    query = select(r.id).where(*older, r.built_at.is_not(None)).order_by(r.revision.desc())
    found = tx.execute(query.limit(1)).scalar()
    return runs.get(tx, found) if found else None


def recipients(tx: Transaction, roster: Roster) -> list[tuple[str, str, str]]:
    """The slot, group and address of each member who has an address and is not a copy."""
    query = select(p.slot, p.group_key, p.address).where(p.roster_id == roster.id, ~p.is_copy)
    rows = tx.execute(query.where(p.address.is_not(None)).order_by(p.position))
    return [(slot, group, address) for slot, group, address in rows]


def recipients_by_messages(tx: Transaction, run: Run) -> list[tuple[str, str]]:
    """Without a roster: each key and address in the period, whose revisions each have only some."""
    same = select(r.id).where(r.report == run.report, r.period == run.period)
    revisions = tx.execute(same.where(r.revision <= run.revision)).scalars().all()
    query = select(m.key, m.recipient).where(m.run_id.in_(revisions)).order_by(OLDEST_FIRST)
    return [(key, address) for key, address in tx.execute(query)]


def absent(tx: Transaction, roster: Roster, *, missing: bool = False) -> list[Absence]:
    query = select(*a[Absence._fields]).where(a.roster_id == roster.id).order_by(a.since, a.slot)
    if missing:
        query = query.where(a.cause.in_(MISSING))
    return [Absence(*row) for row in tx.execute(query)]


def members(
    tx: Transaction,
    roster: Roster,
    only: Outcome | Change | None,
    limit: int,
    offset: int = 0,
    term: str = "",
) -> list[Member]:
    """With `term`, those who have it in their group, their old or new address, or any row."""
    query = select(*p[Member._fields]).where(*_chosen(roster, only, term)).order_by(p.position)
    return [Member(*row) for row in tx.execute(query.limit(limit).offset(offset))]


def count_matching(
    tx: Transaction, roster: Roster, only: Outcome | Change | None, term: str
) -> int:
    return int(tx.execute(select(func.count()).where(*_chosen(roster, only, term))).scalar_one())


def _chosen(
    roster: Roster, only: Outcome | Change | None, term: str
) -> Iterator[ColumnElement[bool]]:
    yield p.roster_id == roster.id
    if only:
        yield or_(p.outcome == only, p.change == only)
    if term:
        # SQLite ignores the case of ASCII letters only, so the usual spellings are tried too.
        forms = {term} if term.isascii() else {term, term.lower(), term.title(), term.upper()}
        texts = [(each, form) for each in (p.group_key, p.address, p.old_address) for form in forms]
        texts += [(p.cells, json.dumps(form)[1:-1]) for form in forms]
        yield or_(*(each.icontains(text, autoescape=True) for each, text in texts))


def members_by_slot(tx: Transaction, roster: Roster, slots: Collection[str]) -> dict[str, Member]:
    query = select(*p[Member._fields]).where(p.roster_id == roster.id, p.slot.in_(slots))
    return {row.slot: Member(*row) for row in tx.execute(query)}


def members_called(tx: Transaction, roster: Roster, group: str, slot_end: str) -> list[Member]:
    """Those of that group, and those whose slot ends like that."""
    called = (p.group_key == group) & ~p.is_copy | p.slot.endswith(slot_end, autoescape=True)
    query = select(*p[Member._fields]).where(p.roster_id == roster.id, called)
    return [Member(*row) for row in tx.execute(query.order_by(p.position))]


def slots_of_group(tx: Transaction, roster: Roster, group: str) -> set[str]:
    """`group` is spelt as in a slot."""
    own = p.slot.startswith(f"{group}/", autoescape=True)
    found = tx.execute(select(p.slot).where(p.roster_id == roster.id, own)).scalars()
    return {slot for slot in found if slot.rpartition("/")[0] == group}


def carried_reports(tx: Transaction, roster: Roster, slots: Collection[str]) -> dict[str, str]:
    """The last report of each of these who was absent."""
    query = select(a.slot, a.previous).where(a.roster_id == roster.id, a.slot.in_(slots))
    return {slot: last for slot, last in tx.execute(query) if last}


def unsent_keys(tx: Transaction, run: Run) -> Sequence[str]:
    """Of the run's messages that certainly did not go out, and are not on their way."""
    never = m.state != "sent" if run.cancelled_at else in_state("cancelled", "dead", "suppressed")
    return tx.execute(select(m.key).where(m.run_id == run.id, never, ~m.in_doubt)).scalars().all()


def absent_by_slot(tx: Transaction, roster: Roster, slots: Collection[str]) -> dict[str, Absence]:
    query = select(*a[Absence._fields]).where(a.roster_id == roster.id, a.slot.in_(slots))
    return {row.slot: Absence(*row) for row in tx.execute(query)}


def count_members(
    tx: Transaction, roster: Roster, by: Literal["outcome", "change"]
) -> Counter[Any]:
    query = select(p[by], func.count()).where(p.roster_id == roster.id).group_by(p[by])
    return Counter(dict(tx.execute(query).all()))


def count_skipped(tx: Transaction, roster: Roster) -> Counter[str]:
    """By the setting that leaves them out."""
    query = select(a.cause, func.count()).where(a.roster_id == roster.id, a.cause.not_in(MISSING))
    return Counter(dict(tx.execute(query.group_by(a.cause)).all()))


def redriven_keys(tx: Transaction, run: Run) -> Sequence[str]:
    """Of the period's messages that a person has sent on their way after all."""
    revisions = select(r.id).where(r.report == run.report, r.period == run.period)
    query = select(m.key).where(m.run_id.in_(tx.execute(revisions).scalars().all()))
    return tx.execute(query.where(m.redriven_at.is_not(None), m.state == "sent")).scalars().all()
