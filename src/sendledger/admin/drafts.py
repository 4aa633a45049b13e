"""A draft: the mail that a period's files would make now, to search and page through."""

import hashlib
import threading
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from sendledger.admin import previews
from sendledger.admin.previews import Preview, PreviewEntry
from sendledger.admin.readings import Readings
from sendledger.content.clipping import Clipped
from sendledger.core.address import search_form
from sendledger.core.errors import InputError, InvalidMessage, NotFound
from sendledger.core.message import Email
from sendledger.core.period import Period
from sendledger.ledger.shared import suppressions
from sendledger.reports import inputs
from sendledger.reports.build import BATCH
from sendledger.reports.composing import foreseen_problem
from sendledger.reports.entry import Entry
from sendledger.reports.keys import slot_of
from sendledger.reports.plan import Plan
from sendledger.reports.runs import Reports

SUPPRESSED = "This address is on the list of those that get no mail."


class Rendered(NamedTuple):
    #: Stands for the group and the recipient, wherever the source lists them.
    id: str
    entry: PreviewEntry
    #: None if the template fails for these rows, which would stop the whole run.
    mail: Email | None
    problem: str | None


@dataclass(frozen=True)
class Draft:
    plan: Plan
    preview: Preview
    #: `inputs.digests` of the plan.
    inputs: str
    #: By position: why a mail will not go, as far as that is known without rendering it.
    problems: dict[int, str]
    #: For a report that names none of its own.
    sender: str | None
    _rendering: threading.Lock = field(default_factory=threading.Lock, repr=False)

    @property
    def digest(self) -> str:
        return _digest(self.inputs)

    @cached_property
    def ids(self) -> list[str]:
        return list(map(id_of, self.plan.entries))

    @property
    def sendable(self) -> int:
        return len(self.ids) - len(self.problems)

    def position_of(self, id: str) -> int:
        if id not in self.ids:
            raise NotFound("The data has no mail for this recipient now. Go back to the list.")
        return self.ids.index(id)

    def matching(self, term: str, *, only_problems: bool = False) -> list[int]:
        """The positions of those who have the term in their group, their address or any row."""
        plan, wanted = self.plan, term.casefold()

        def matches(position: int) -> bool:
            entry = plan.entries[position]
            cells = (cell for row in plan.groups[entry.group] for cell in row.cells)
            texts = (entry.group, entry.to, *entry.cc, *entry.bcc, *cells)
            return wanted in "\n".join(texts).casefold()

        among = self.problems if only_problems else range(len(plan.entries))
        return [position for position in among if not wanted or matches(position)]

    def render(self, position: int) -> Rendered:
        id, entry = self.ids[position], self.preview.entries[position]
        with self._rendering:  # The entries share one PDF compiler.
            try:
                mail = entry.mail()
            except (InputError, InvalidMessage) as error:
                return Rendered(id, entry, None, str(error))
        mail = replace(mail, sender=mail.sender or self.sender)
        return Rendered(id, entry, mail, entry.problem or self.problems.get(position))


def warning_about(entry: PreviewEntry, mail: Email | None) -> str | None:
    clipped = Clipped()
    clipped.check(mail.html if mail else None, entry.origin, entry.to)
    return clipped.warning(None) if clipped else None


def draft(readings: Readings, name: str, period: Period, seen: str | None = None) -> Draft:
    """The files are read now, unless the draft whose `digest` is `seen` is still kept."""

    def make() -> Draft:
        reports = readings.reports
        plan = reports.plan(name, period)
        shown = previews.preview(reports, name, period, fresh=True, plan=plan)
        digests, problems = inputs.digests(reports, plan), _problems(reports, plan)
        return Draft(plan, shown, digests, problems, reports.context.sender)

    return readings.get(name, period, "draft", make, lambda kept: kept.digest == seen)


def as_seen(readings: Readings, name: str, period: Period, seen: str) -> Draft:
    """The draft that a page showed, and no other."""
    if (found := draft(readings, name, period, seen)).digest != seen:
        raise InputError("The data has changed since this preview was made. Open it again.")
    return found


def id_of(entry: Entry) -> str:
    return _digest(slot_of(entry))


def _problems(reports: Reports, plan: Plan) -> dict[int, str]:
    addresses = [search_form(each.to) for each in plan.entries]
    suppressed: set[str] = set()
    with reports.context.database.read() as tx:
        for start in range(0, len(addresses), BATCH):
            suppressed |= suppressions.for_report(tx, plan.name, addresses[start : start + BATCH])
    found = (
        foreseen_problem(plan, entry) or (SUPPRESSED if address in suppressed else None)
        for entry, address in zip(plan.entries, addresses, strict=True)
    )
    return {position: why for position, why in enumerate(found) if why}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
