"""A template's `previous`: the recipient's own last report.

It is pinned in the plan by slot, which names the address as well as the group. So a build that
resumes sees the same, and a group's new address sees nothing of what the old one was sent.
"""

import base64
import datetime
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from jinja2 import TemplateSyntaxError, nodes

from sendledger.content.images import IMAGE
from sendledger.content.sources import parse
from sendledger.ledger.db.database import Database
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.reports import rosters, runs
from sendledger.reports.entry import Entry
from sendledger.reports.keys import slot_of
from sendledger.reports.plan import Plan
from sendledger.reports.roster.baseline import NO_REPORT, LastReports
from sendledger.reports.roster.changes import NamedRow
from sendledger.reports.roster.comparison import is_addressed
from sendledger.reports.roster.last_report import Previous

PINNED = NAME = "previous"
_BATCH = 500
_MAX_REVISIONS = 100


def pin(database: Database | None, plan: Plan, period: str) -> Plan:
    """Add each recipient's last report to the plan, if its template asks for that."""
    if not _is_used(plan):
        return plan
    found: dict[str, str] = {}
    if database:
        slots = [slot_of(entry) for entry in plan.entries if is_addressed(entry)]
        with database.read() as tx:
            found = dict(_last_reports(tx, plan.name, period, slots))
    return replace(plan, pinned=plan.pinned | {PINNED: found})


def following(plan: Plan, addressed: Callable[[Entry], Entry]) -> Plan:
    """A report that an operator sent to another address must read the same in a correction."""
    if not (pinned := plan.pinned.get(PINNED)):
        return plan
    moved = {
        slot_of(new): pinned[slot_of(entry)]
        for entry in plan.entries
        if (new := addressed(entry)) is not entry and slot_of(entry) in pinned
    }
    return replace(plan, pinned=plan.pinned | {PINNED: moved | pinned}) if moved else plan


def of_entry(plan: Plan, entry: Entry, rows: Sequence[NamedRow]) -> Previous | None:
    pinned = plan.pinned.get(PINNED)
    stored = pinned and is_addressed(entry) and pinned.get(slot_of(entry))
    return _read(plan, stored, rows) if stored else None


def by_group(plan: Plan) -> Callable[[str], Previous | None]:
    """For what all of a group's addresses share, so only if all had the same last report."""
    pinned, stored = plan.pinned.get(PINNED), defaultdict(set)
    for entry in plan.entries if pinned else ():
        stored[entry.group].add(pinned and is_addressed(entry) and pinned.get(slot_of(entry)))

    def of_group(group: str) -> Previous | None:
        only, *others = stored.get(group) or [None]
        return _read(plan, only, ()) if only and not others else None

    return of_group


def kept_columns(plan: Plan) -> list[str]:
    """What a roster stores of each row. A directory's columns may be private, so they stay out.

    The exceptions are amounts, and those that a template which uses `previous` names.
    """
    wanted = {*(plan.columns if plan.own_columns is None else plan.own_columns), *plan.money}
    if PINNED in plan.pinned:
        wanted.update(re.findall(r"\w+", " ".join([*_jinja(plan), *_typst(plan)])))
    return [name for name in plan.columns if name in wanted]


def typed(shape: Mapping[str, Any], cells: Sequence[Sequence[str]]) -> list[NamedRow]:
    """A roster's stored rows, with amounts and dates as a template sees them."""
    rows: list[NamedRow] = [dict(zip(shape["columns"], each, strict=True)) for each in cells]
    for names, read in ((shape["money"], Decimal), (shape["dates"], datetime.date.fromisoformat)):
        for row in rows:
            row.update({name: read(row[name]) if row[name] else None for name in names})
    return rows


def _read(plan: Plan, stored: str, now: Sequence[NamedRow]) -> Previous:
    """The rows get today's columns. One that is new, or is now of another kind, is blank."""
    shape, cells = json.loads(stored)
    other_kind = ({*plan.money} ^ {*shape["money"]}) | ({*plan.dates} ^ {*shape["dates"]})
    shared = [name for name in plan.columns if name in shape["columns"] and name not in other_kind]
    blank: NamedRow = dict.fromkeys(plan.columns, "") | dict.fromkeys(plan.money + plan.dates)
    rows = [blank | {name: row[name] for name in shared} for row in typed(shape, cells)]
    totals: dict[str, Decimal | None] = {
        name: sum(filter(None, (row[name] for row in rows)), Decimal(0)) if name in shared else None
        for name in plan.money
    }
    return Previous(datetime.date.fromisoformat(shape["date"]), rows, totals, shared, now)


def _last_reports(
    tx: Transaction, report: str, period: str, slots: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """What a revision of this period showed stands, whatever has happened to older runs since."""
    revisions = (rosters.of_run(tx, run) for run in runs.find(tx, report, period, _MAX_REVISIONS))
    shown = [roster for roster in revisions if roster and roster.uses_previous]
    last = LastReports(tx, rosters.last_released(tx, report, period))
    for start in range(0, len(slots), _BATCH):
        some = slots[start : start + _BATCH]
        found = last.of(tx, some)
        for roster in shown:
            members = rosters.members_by_slot(tx, roster, some).values()
            found |= {
                each.slot: each.previous for each in members if each.address and each.previous
            }
        yield from (each for each in found.items() if each[1] != NO_REPORT)


def _is_used(plan: Plan) -> bool:
    return any(map(_names_it, _jinja(plan))) or any(NAME in source for source in _typst(plan))


def _jinja(plan: Plan) -> Iterator[str]:
    return (text for name, text in plan.template_sources.items() if not name.startswith(IMAGE))


def _typst(plan: Plan) -> Iterator[str]:
    for name, data in plan.pinned.get("attach", {}).get("pdf", {}).items():
        if name.lower().endswith(".typ"):
            yield base64.b64decode(data).decode(errors="replace")


def _names_it(source: str) -> bool:
    """As a variable, and not as a word of its text."""
    try:
        names = parse(source).find_all(nodes.Name) if NAME in source else ()
        return any(each.name == NAME for each in names)
    except (TemplateSyntaxError, RecursionError):
        return False  # Compiling it reports the error.
