"""Who should have had a report and gets none, and a person's word that they know of it.

These have no dead letter to speak for them: they are missing from the source, or suppressed.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

from sendledger.admin.operator import Operator
from sendledger.core.errors import InputError
from sendledger.core.period import Period
from sendledger.core.text import count, iso, one_line
from sendledger.ledger.db.database import Database
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.reports import acknowledgements, rosters, runs, suppressed
from sendledger.ledger.reports.acknowledgements import Acknowledgement
from sendledger.ledger.reports.rosters import Absence
from sendledger.ledger.reports.runs import Run
from sendledger.ledger.reports.suppressed import Suppressed
from sendledger.ledger.shared import audit
from sendledger.reports.keys import group_in, slot_in
from sendledger.reports.roster.comparison import absence_id
from sendledger.reports.runs import Reports

Kind = Literal["missing", "suppressed"]
T = TypeVar("T")

MAX_NOTE = 1000
_BATCH = 500
_RECENT_RUNS = 20
_LIFTED = "lifted"
_WHY = {
    rosters.GONE: "no longer in the source",
    rosters.REJECTED: "their rows were rejected",
    "bounced": "suppressed after a bounce",
    "complained": "suppressed after a spam complaint",
    "operator": "suppressed by an operator",
    "unsubscribed": "unsubscribed",
    "opted_out": "opted out",
    _LIFTED: "no longer suppressed, but the report needs a redrive",
}


@dataclass(frozen=True, slots=True)
class Absentee:
    #: Stands for this one absence or suppression of this recipient of this report.
    id: str
    kind: Kind
    cause: str
    report: str
    period: str
    run_id: int
    group: str
    #: The last one that is known. None if it was pruned.
    address: str | None
    #: The first period without them, or the day on which the suppression began.
    since: str
    message_id: str | None = None
    acknowledged: Acknowledgement | None = None
    slot: str = field(default="", repr=False)
    suppressed_at: float | None = field(default=None, repr=False)

    @property
    def who(self) -> str:
        if self.address and self.group.lower() not in self.address.lower().split():
            return f"{self.group} ({self.address})"
        return self.group

    @property
    def why(self) -> str:
        return _WHY.get(self.cause, "suppressed after a refusal")

    def as_json(self) -> dict[str, Any]:
        names = ("id", "kind", "cause", "why", "report", "period", "group", "address", "since")
        done = self.acknowledged
        return {name: getattr(self, name) for name in (*names, "message_id")} | {
            "acknowledged_by": done and done.operator,
            "acknowledged_at": done and iso(done.at),
            "note": done and done.note,
        }


@dataclass(frozen=True)
class Acknowledged:
    ids: list[str]
    already: list[str]
    not_found: list[str]


def run_asked(reports: Reports, report: str | None, period: Period | None) -> Run | None:
    """The run that a report and a date name. A report that has left the settings still counts."""
    if period and not report:
        raise InputError("A date belongs to one report. Name the report too.")
    if report and period:
        return reports.find(report, period)
    with reports.context.database.read() as tx:
        if report and not runs.find(tx, report):
            reports.report(report)
    return None


def listing(
    database: Database,
    report: str | None = None,
    run: Run | None = None,
    *,
    kind: Kind | None = None,
    acknowledged: bool = False,
) -> list[Absentee]:
    """Those of one run or, without it, those who are without a report now."""
    with database.read() as tx:
        found = of_run(tx, run) if run else current(tx, report)
    wanted = (each for each in found if kind in (None, each.kind))
    return [each for each in wanted if acknowledged or not each.acknowledged]


def acknowledge(
    operator: Operator,
    ids: Sequence[str] | None,
    report: str | None = None,
    run: Run | None = None,
    *,
    kind: Kind | None = None,
    note: str | None = None,
) -> Acknowledged:
    """With `ids` None, all who are listed. It sends nothing, and lifts no suppression."""
    if len(note := one_line(note or "")) > MAX_NOTE:
        raise InputError(f"The note is longer than {MAX_NOTE:,} characters. Shorten it.")
    database = operator.context.database
    listed = listing(database, report, run, kind=kind, acknowledged=ids is not None)
    by_id = {each.id: each for each in listed}
    asked = list(by_id if ids is None else dict.fromkeys(id.strip().lower() for id in ids))
    chosen, added = [by_id[id] for id in asked if id in by_id], set()
    for batch in _batches(chosen):
        with database.write() as tx:
            by = {"operator": operator.name, "at": tx.now, "note": note or None}
            new = acknowledgements.add(tx, [by | _covered(each) for each in batch])
            tally = Counter((each.report, each.kind) for each in batch if each.id in new)
            for (name, what), number in tally.items():
                detail = count(number, f"{what} recipient") + (f": {note}" if note else "")
                audit.note(tx, operator.name, "acknowledge", f"report {name}", detail)
        added |= new
        database.yield_write_lock()
    return Acknowledged(
        ids=[each.id for each in chosen if each.id in added],
        already=[each.id for each in chosen if each.id not in added],
        not_found=[id for id in asked if id not in by_id],
    )


def digest(found: Iterable[Absentee]) -> str:
    return hashlib.sha256(" ".join(sorted(each.id for each in found)).encode()).hexdigest()[:16]


def acknowledge_as_seen(
    operator: Operator, run: Run, seen: str, note: str | None = None
) -> Acknowledged:
    """All of the run's, provided that their `digest` is that of the list that was shown."""
    if digest(listed := listing(operator.context.database, run=run)) != seen:
        raise InputError("The list has changed since it was shown. Look at it again.")
    return acknowledge(operator, [each.id for each in listed], run=run, note=note)


def of_run(tx: Transaction, run: Run) -> list[Absentee]:
    known = acknowledgements.of_report(tx, run.report)
    found = [*_missing(tx, run), *_suppressed(tx, run)]
    return [
        replace(each, acknowledged=known[each.id]) if each.id in known else each for each in found
    ]


def current(tx: Transaction, report: str | None = None) -> list[Absentee]:
    """Those of each report's last released run, and of a newer one that is held.

    A held run adds to the list and takes nobody off it, since it may never be sent.
    """
    found: dict[str, Absentee] = {}
    for name in [report] if report else runs.report_names(tx):
        last = rosters.last_released(tx, name)
        recent = runs.find(tx, name, limit=_RECENT_RUNS)
        newest = next((run for run in recent if run.built_at and not run.cancelled_at), None)
        if last:
            found |= {each.id: each for each in of_run(tx, last)}
        if newest and (not last or (newest.period, newest.revision) > (last.period, last.revision)):
            found |= {each.id: each for each in of_run(tx, newest)}
    return list(found.values())


def _missing(tx: Transaction, run: Run) -> Iterator[Absentee]:
    roster = rosters.of_run(tx, run)
    absent = rosters.absent(tx, roster, missing=True) if roster else []
    has_dead_letters = any(each.dead_slot for each in absent)
    redriven = set(map(slot_in, rosters.redriven_keys(tx, run) if has_dead_letters else ()))
    for each in absent:
        if each.dead_slot not in redriven:
            yield _absentee(run, each)


def _absentee(run: Run, absence: Absence) -> Absentee:
    return Absentee(
        id=absence_id(run.report, absence),
        kind="missing",
        cause=absence.cause,
        report=run.report,
        period=run.period,
        run_id=run.id,
        group=absence.group_key,
        address=absence.address,
        since=absence.since,
        slot=absence.slot,
    )


def _suppressed(tx: Transaction, run: Run) -> Iterator[Absentee]:
    """A weekly owner stays listed on the days on which a setting skips them."""
    roster = rosters.of_run(tx, run)
    for batch in _batches(suppressed.of_run(tx, run)):
        slots = [slot_in(each.key) for each in batch]
        members = rosters.members_by_slot(tx, roster, slots) if roster else {}
        for each, slot in zip(batch, slots, strict=True):
            group = members[slot].group_key if slot in members else group_in(slot)
            yield _suppressed_absentee(run, each, group)
    for batch in _batches(suppressed.before_skipping(tx, roster) if roster else []):
        assert roster
        absent = rosters.absent_by_slot(tx, roster, [slot_in(each.key) for each in batch])
        for each in batch:
            was = absent.get(slot_in(each.key))
            if was and was.last_run_id == each.run_id and was.cause not in rosters.MISSING:
                yield _suppressed_absentee(run, each, was.group_key)


def _suppressed_absentee(run: Run, found: Suppressed, group: str) -> Absentee:
    """Its id changes if the address is suppressed anew, which makes an acknowledgement lapse."""
    slot, began = slot_in(found.key), found.suppressed_at
    covered = f"{found.address} {began or found.message_id}"
    return Absentee(
        id=acknowledgements.id_of(run.report, slot, covered),
        kind="suppressed",
        cause=found.reason or _LIFTED,
        report=run.report,
        period=run.period,
        run_id=run.id,
        group=group,
        address=found.address,
        since=(iso(began) or run.period)[:10],
        message_id=found.message_id,
        slot=slot,
        suppressed_at=began,
    )


def _covered(each: Absentee) -> dict[str, Any]:
    return {name: getattr(each, name) for name in ("id", "report", "slot", "suppressed_at")}


def _batches(items: Sequence[T]) -> Iterable[Sequence[T]]:
    return (items[start : start + _BATCH] for start in range(0, len(items), _BATCH))
