"""A dry run of a correction: who would get one, and what has changed for each."""

import difflib
import re
import threading
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from typing import Literal, NamedTuple

from sendledger.admin import previews
from sendledger.admin.readings import Readings
from sendledger.admin.run_review import Amounts, amounts
from sendledger.admin.runs import correctable, correction_digest
from sendledger.content.plain_text import plain_text
from sendledger.core.address import search_form
from sendledger.core.errors import FileLost
from sendledger.core.message import Email
from sendledger.core.period import Period, parse_period
from sendledger.core.text import one_line
from sendledger.delivery.context import DeliveryContext
from sendledger.ledger.reports import overrides, rosters, runs, stored_mail
from sendledger.ledger.reports.rosters import Roster
from sendledger.ledger.reports.runs import Run
from sendledger.ledger.shared import suppressions
from sendledger.reports import build, inputs
from sendledger.reports.composing import Composer
from sendledger.reports.corrections import Earlier, OlderRevisions
from sendledger.reports.entry import Entry
from sendledger.reports.keys import slot_for_address, slot_in, slot_of
from sendledger.reports.plan import Plan
from sendledger.reports.roster import previous
from sendledger.reports.runs import Reports

#: "new" has had no copy, and gets one with no mark. "stopped" was cancelled, erased or dropped.
#: "gone" was in an older revision, is not in the source now, and gets nothing.
Outcome = Literal["corrected", "new", "unchanged", "stopped", "suppressed", "gone"]


class Difference(NamedTuple):
    """The last copy against the new mail."""

    #: A unified diff of the subject and the text, without its two headings.
    lines: list[str]
    #: The name of each attachment that differs, with "added", "removed" or "changed".
    attachments: dict[str, str]
    #: Each total that differs, as it was and as it is. Empty if the older roster was pruned.
    totals: dict[str, tuple[Decimal, Decimal]]


@dataclass(frozen=True, slots=True)
class Recipient:
    to: str
    origin: str
    outcome: Outcome
    #: Why the new mail would be a dead letter.
    problem: str | None = None
    #: Renders and compares on demand. Gives None unless a stored copy is being corrected.
    difference: Callable[[], Difference | None] = field(default=lambda: None, repr=False)
    #: Of those who get a mail.
    entry: Entry | None = field(default=None, repr=False)


@dataclass(frozen=True)
class CorrectionPreview:
    #: The revision that the correction would replace.
    run: Run
    #: Give this to `runs.correct` to send this correction and no other.
    digest: str
    recipients: list[Recipient]
    warnings: list[str]
    approval_reasons: list[str]
    plan: Plan = field(repr=False)
    #: Of the revision that is corrected.
    old_totals: Amounts
    _rendering: threading.Lock = field(default_factory=threading.Lock, repr=False)

    @property
    def counts(self) -> Counter[Outcome]:
        return Counter(each.outcome for each in self.recipients)

    def matching(self, outcomes: Container[Outcome], term: str) -> list[Recipient]:
        """Those with one of these outcomes who have the term in their address or group."""
        wanted = term.casefold()
        return [
            each
            for each in self.recipients
            if each.outcome in outcomes
            and wanted in f"{each.to} {each.entry.group if each.entry else ''}".casefold()
        ]

    def differences(self, some: Iterable[Recipient]) -> list[Difference | None]:
        with self._rendering:  # They share one PDF compiler.
            return [each.difference() for each in some]


def dry_run(reports: Reports, name: str, period: Period | None) -> CorrectionPreview:
    """Changes nothing. Whoever's older copy is still waiting counts as having had none."""
    context, latest = reports.context, correctable(reports, name, period)
    plan = reports.plan(name, parse_period(latest.period))
    with context.database.read() as tx:
        lifetime, revision = reports.lifetime(name), latest.revision + 1
        run = runs.unsaved(name, latest.period, revision, tx.now, lifetime, erased=latest.erased)
        reasons = reports.would_hold(tx, run, plan)
        corrected = rosters.corrected_by(tx, run)
        roster = rosters.of_run(tx, corrected) if corrected else None
    older = OlderRevisions(context, run, plan)
    composer = previews.preview_composer(reports, previous.following(plan, older.addressed))
    compare = partial(_difference, context, plan, roster, composer)
    recipients: list[Recipient] = []
    for start in range(0, len(plan.entries), build.BATCH):
        entries = plan.entries[start : start + build.BATCH]
        with context.database.read() as tx:
            earlier = older.read(tx, entries, lock=False)
        some: list[Recipient] = []
        for listed, so_far in zip(entries, earlier, strict=True):
            some += _recipients(run, listed, so_far, older, composer, compare)
        recipients += _marking_suppressed(context, name, some)
    recipients += _gone(context, latest, older.slots_of(plan.entries))
    digest = correction_digest(latest, inputs.digests(reports, plan))
    totals = amounts(roster.totals if roster else None)
    warnings = [*reports.warnings(plan), *_fixed_only_for_later(context, name, recipients)]
    return CorrectionPreview(latest, digest, recipients, warnings, reasons, plan, totals)


def kept_dry_run(
    readings: Readings, name: str, period: Period, seen: str | None
) -> CorrectionPreview:
    """A new dry run, unless a kept one has the `digest` that was `seen`, or is still true.

    Rendering every mail takes far longer than reading the files to tell that.
    """
    reports = readings.reports

    def make() -> tuple[bool, CorrectionPreview]:
        latest = correctable(reports, name, period)
        with reports.context.database.read() as tx:
            is_settled = not runs.has_mail_to_send(tx, latest)
        return is_settled, dry_run(reports, name, period)

    def digest_now() -> str:
        digests = inputs.digests(reports, reports.plan(name, period))
        return correction_digest(correctable(reports, name, period), digests)

    def serves(kept: tuple[bool, CorrectionPreview]) -> bool:
        is_settled, shown = kept
        return shown.digest == seen or (is_settled and shown.digest == digest_now())

    return readings.get(name, period, "correction", make, serves)[1]


def _recipients(
    run: Run,
    listed: Entry,
    earlier: Earlier,
    older: OlderRevisions,
    composer: Composer,
    compare: Callable[[Entry, Entry, Earlier], Difference | None],
) -> Iterator[Recipient]:
    """The build's own step decides, so that a dry run cannot differ from the correction."""
    drafts = build.draft_batch(run, [listed], [earlier], older, composer).drafts
    served = {
        to: each for each in drafts for to in (each.entry.to, *each.entry.cc, *each.entry.bcc)
    }
    entry = older.addressed(listed)
    problem = composer.problem(entry, drafts[0].email) if drafts else None
    for each, so_far in zip((listed, *listed.copies), (earlier, *earlier.copies), strict=True):
        to = older.addressed(each).to
        is_erased = run.leaves_out(search_form(to))
        if is_erased or to not in served:
            is_stopped = is_erased or earlier.stopped or so_far.stopped or so_far.dropped
            yield Recipient(to, entry.origin, "stopped" if is_stopped else "unchanged")
        elif served[to].corrects:
            difference = partial(compare, listed, entry, so_far)
            yield Recipient(to, entry.origin, "corrected", problem, difference, listed)
        else:
            yield Recipient(to, entry.origin, "new", problem, entry=listed)


def _marking_suppressed(
    context: DeliveryContext, report: str, recipients: list[Recipient]
) -> Iterator[Recipient]:
    owed = {search_form(each.to) for each in recipients if each.outcome in ("corrected", "new")}
    with context.database.read() as tx:
        found = suppressions.for_report(tx, report, owed)
    for each in recipients:
        is_stopped = each.outcome in ("corrected", "new") and search_form(each.to) in found
        yield Recipient(each.to, each.origin, "suppressed") if is_stopped else each


def _fixed_only_for_later(
    context: DeliveryContext, report: str, recipients: list[Recipient]
) -> Iterator[str]:
    with context.database.read() as tx:
        fixed = {each.slot: each for each in overrides.listing(tx, report) if not each.ended_in}
    for each in recipients if fixed else ():
        if each.entry and (found := fixed.get(slot_for_address(slot_of(each.entry), each.to))):
            yield (
                f"This correction goes to {each.to or 'no address'}, because {found.new_address} "
                "replaces that only in later runs. To change that, first send this period's mail "
                "to the new address, and keep that address for later reports."
            )


def _gone(context: DeliveryContext, latest: Run, planned: set[str]) -> Iterator[Recipient]:
    with context.database.read() as tx:
        revisions = runs.find(tx, latest.report, latest.period, latest.revision)
        found = [mail for run in reversed(revisions) for mail in stored_mail.of_run(tx, run.id)]
    for slot, mail in {slot_in(each.key): each for each in found}.items():
        if slot not in planned and mail.state != "cancelled":
            yield Recipient(mail.to, mail.origin or "", "gone")


def _difference(
    context: DeliveryContext,
    plan: Plan,
    roster: Roster | None,
    composer: Composer,
    listed: Entry,
    entry: Entry,
    earlier: Earlier,
) -> Difference | None:
    try:
        if not (earlier.seq and (old := previews.stored_email(context, plan.name, earlier.seq))):
            return None
    except FileLost:  # That must not stand in the way of a correction.
        return None
    # Marked as a correction only if the last copy was, so that the mark is no difference.
    new = composer.in_full(entry, None, old.subject.startswith(composer.prefix))
    lines = list(difflib.unified_diff(_lines(old), _lines(new), n=1, lineterm=""))[2:]
    before, after = ({f.filename: f.content for f in each.attachments} for each in (old, new))
    files = {
        name: "added" if name not in before else "changed" if name in after else "removed"
        for name in before | after
        if before.get(name) != after.get(name)
    }
    with context.database.read() as tx:
        members = rosters.members_by_slot(tx, roster, [slot_of(listed)]) if roster else {}
    was = amounts(next((each.totals for each in members.values()), None))
    now = plan.totals(listed.group)
    totals = {name: (was[name], now[name]) for name in now if was.get(name, now[name]) != now[name]}
    return Difference(lines, files, totals)


def _lines(email: Email) -> list[str]:
    text = email.text or plain_text(email.html or "")
    # One longer cell moves its table's columns, which is no change to the other rows.
    text = re.sub(r" {3,}", "  ", text.strip())
    return [f"Subject: {one_line(email.subject)}", *text.splitlines()]
