"""A plan's recipients against those whom the last run leads one to expect."""

from collections import defaultdict
from collections.abc import Container, Mapping
from dataclasses import dataclass, field

from sendledger.ledger.reports import acknowledgements
from sendledger.ledger.reports.rosters import GONE, MISSING, REJECTED, Absence, Change
from sendledger.reports.entry import Entry
from sendledger.reports.keys import group_in, group_part, slot_of
from sendledger.reports.plan import Plan
from sendledger.reports.roster.baseline import PRESENT


@dataclass
class Comparison:
    #: By slot, each with the address that it replaces.
    changes: dict[str, tuple[Change, str | None]] = field(default_factory=dict)
    absences: list[Absence] = field(default_factory=list)
    #: These three leave out whoever was missing already, and whom a setting skips or skipped.
    newly_missing: int = 0
    strangers: int = 0
    readdressed: int = 0


def is_addressed(entry: Entry) -> bool:
    return bool(entry.to and not entry.problem)


def absence_id(report: str, absence: Absence) -> str:
    """One absence keeps its id from run to run. The next absence has another."""
    return acknowledgements.id_of(report, absence.slot, absence.seen)


def compare(
    plan: Plan, period: str, expected: Mapping[str, Absence], acknowledged: Container[str]
) -> Comparison:
    result = Comparison()
    listed: dict[str, None] = {}
    dead: dict[str, str] = {}
    for entry in (each for each in plan.entries if not each.is_copy):
        if is_addressed(entry):
            listed[slot_of(entry)] = None
        else:
            dead[group_part(entry.group)] = slot_of(entry)
    left: dict[str, list[Absence]] = defaultdict(list)
    for slot, was in expected.items():
        if slot not in listed:
            left[group_in(slot)].append(was)
    continued = {group_in(slot) for slot in listed if slot in expected}
    for slot in listed:
        if slot not in expected:
            _note_newcomer(result, slot, left.get(group_in(slot), []), group_in(slot) in continued)
        elif expected[slot].cause in MISSING:
            result.changes[slot] = ("returned", None)

    skipped = {group_part(group): (group, why) for group, why in plan.skipped_groups.items()}
    for part, absent in left.items():
        missing = REJECTED if part in dead else GONE
        for was in absent:
            now = was._replace(cause=missing, dead_slot=dead.get(part))
            is_known = absence_id(plan.name, was) in acknowledged
            if was.cause in MISSING and not is_known:  # Until they have had a report again.
                result.absences.append(now)
            elif part in skipped:
                why, since = skipped[part][1], period if was.cause == PRESENT else was.since
                result.absences.append(now._replace(cause=why, seen=period, since=since))
            elif was.last_run_id and was.cause not in MISSING:
                result.absences.append(now._replace(since=period))
                result.newly_missing += not is_known
    # Remember a group that has only ever been skipped, so that its first report raises no alarm.
    for part, (group, why) in skipped.items():
        if not left.get(part):
            result.absences.append(Absence(f"{part}/", group, None, why, period, period, None))
    return result


def _note_newcomer(result: Comparison, slot: str, left: list[Absence], continued: bool) -> None:
    """A new address takes the place of one that has left its group, which is then not missing.

    A co-owner who went missing earlier is not replaced by one who joins the others now.
    """
    for was in left:
        if was.last_run_id and not (continued and was.cause in MISSING):
            left.remove(was)
            result.changes[slot] = ("readdressed", was.address)
            result.readdressed += 1
            return
    result.changes[slot] = ("new", None)
    result.strangers += all(was.last_run_id for was in left)
