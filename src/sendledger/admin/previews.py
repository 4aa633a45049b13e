"""A report's mail to look at: as a built run stores it, or as the files would make it now."""

import json
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from sendledger.admin.operator import Operator
from sendledger.content.clipping import Clipped
from sendledger.content.sealing import Keyring
from sendledger.core.address import Address, search_form
from sendledger.core.errors import LedgerUnavailable, NotFound, WrongDatabase
from sendledger.core.message import Email, EmailContent, State
from sendledger.core.outcome import explain
from sendledger.core.period import Period, parse_period, period_name
from sendledger.delivery import fetching
from sendledger.delivery.context import DeliveryContext
from sendledger.delivery.options import Options
from sendledger.delivery.preparing import Preparer
from sendledger.ledger.db.database import Database
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.messages import intake
from sendledger.ledger.reports import runs, stored_mail
from sendledger.ledger.reports.runs import Run
from sendledger.ledger.reports.stored_mail import StoredMail
from sendledger.ledger.shared import audit
from sendledger.reports import inputs, unsubscribe
from sendledger.reports.composing import Composer
from sendledger.reports.entry import Entry
from sendledger.reports.inputs import Comparison
from sendledger.reports.keys import group_of
from sendledger.reports.plan import Plan
from sendledger.reports.runs import Reports

TEST = "[Test] "
#: In seconds. It is short, because someone is waiting for the test to arrive.
TEST_LIFETIME = 3600


@dataclass(slots=True)
class PreviewEntry:
    group: str  # If stored, a group that is an address or is very long is given as a digest.
    to: str
    origin: str
    #: Gives the mail, and why it is or would be a dead letter.
    load: Callable[[], tuple[Email, str | None]] = field(repr=False)
    #: A stored message has these.
    id: str | None = None
    state: State | None = None
    _problem: str | None = None
    _is_checked: bool = False

    def mail(self) -> Email:
        """Rendered or loaded each time. Its unsubscribe link names nobody and does nothing."""
        email, self._problem = self.load()
        self._is_checked = True
        return email

    @property
    def problem(self) -> str | None:
        """Why it is, or would be, a dead letter. Only rendering tells that of a fresh mail."""
        if not self._is_checked:
            self.mail()
        return self._problem


@dataclass(frozen=True)
class Preview:
    report: str
    period: str
    #: The built run whose mail this is, or None if it is rendered from the files.
    run: Run | None
    entries: list[PreviewEntry]
    #: `Plan.accounting`. A run loses it when it is pruned.
    accounting: dict[str, Any] | None
    warnings: list[str]
    #: Why the run is held, or why a run from these files would be.
    approval_reasons: list[str]
    #: The period's built run, whether or not it is what is shown.
    built: Run | None = None
    #: Compares that run with the files. For stored mail, it reads them each time.
    compare: Callable[[], Comparison] = field(default=Comparison, repr=False)
    #: Those of the mails rendered so far that Gmail will cut off. A run has that in `warnings`.
    clipped: Clipped = field(default_factory=Clipped, repr=False)
    #: What the files say. Stored mail has none.
    plan: Plan | None = field(default=None, repr=False)

    def addressed_to(self, address: str) -> list[PreviewEntry]:
        wanted = search_form(address)
        if found := [entry for entry in self.entries if search_form(entry.to) == wanted]:
            return found
        if self.run:
            raise NotFound(
                f"Run {self.run.name} stores no message to {address!r}. Check its spelling, or "
                "preview the files as they are now."
            )
        source = self.accounting["source"] if self.accounting else "the source"
        raise NotFound(f"No row of {source} has the address {address!r}. Check its spelling.")


def preview(
    reports: Reports,
    name: str,
    period: Period | None = None,
    *,
    fresh: bool = False,
    plan: Plan | None = None,
) -> Preview:
    """The period's built run or, if there is none or with `fresh`, its files. Creates no ledger.

    Without a period, it is that of the latest run if that awaits approval, or else the current one.
    A caller who has read the period's files already gives their `plan`.
    """
    reports.report(name)
    try:
        has_ledger, unread = reports.context.database.exists(), []
        run = _run_to_show(reports, name, period) if has_ledger else None
    except (LedgerUnavailable, WrongDatabase) as error:  # Trying a template needs no ledger.
        has_ledger, run = False, None
        unread = [f"The ledger cannot be read, so uploads and built runs are left out. {error}"]
    built = run if run and run.built_at and not run.cancelled_at else None
    if built and not fresh:
        return stored(reports, built)
    period = parse_period(run.period) if run else reports.period_meant(name, period)
    plan = plan or reports.plan(name, period, has_ledger=has_ledger)
    composer = preview_composer(reports, plan)
    with reports.context.database.read() if has_ledger else _empty_ledger() as tx:
        revision = run.revision + 1 if run else 1
        to_be = runs.unsaved(name, period_name(period), revision, tx.now, reports.lifetime(name))
        reasons = reports.would_hold(tx, to_be, plan)
    clipped = Clipped()
    entries = [
        PreviewEntry(each.group, each.to, each.origin, partial(_rendered, composer, clipped, each))
        for each in plan.entries
    ]
    warnings = [*unread, *reports.warnings(plan)]
    compare = partial(inputs.compare, reports, built, plan) if built else Comparison
    return Preview(
        name,
        to_be.period,
        None,
        entries,
        plan.accounting,
        warnings,
        reasons,
        built,
        compare,
        clipped,
        plan,
    )


def stored(reports: Reports, run: Run) -> Preview:
    """The mail of one revision. What was erased or pruned is left out, with a warning."""
    context = reports.context
    with context.database.read() as tx:
        found = stored_mail.of_run(tx, run.id)
    # A dead letter that lacks one of its files never had any content.
    kept = (each for each in found if each.has_content or each.state == "dead")
    entries = [_stored_entry(context, run, each) for each in kept]
    warnings = [run.warning] if run.warning else []
    if gone := len(found) - len(entries):
        warnings.append(f"The content of {gone:,} of its messages is no longer stored.")
    accounting = json.loads(run.accounting) if run.accounting else None
    reasons = [str(run.hold)] if run.awaits_approval else []
    compare = partial(inputs.compare, reports, run)
    return Preview(
        run.report, run.period, run, entries, accounting, warnings, reasons, run, compare
    )


def stored_at(reports: Reports, run: Run, id: str) -> tuple[list[PreviewEntry], int]:
    """The run's stored mail, and where in it the message with this id is."""
    entries = stored(reports, run).entries
    for position, entry in enumerate(entries):
        if entry.id == id:
            return entries, position
    raise NotFound("This run has no such mail, or its content is no longer stored.")


def send_test(
    operator: Operator, reports: Reports, shown: Preview, entry: PreviewEntry, address: str
) -> str:
    """Enqueue the mail to `address` alone, as a message that belongs to no run. Returns its id."""
    return enqueue_test(operator, reports, shown.report, entry, entry.mail(), address)


def enqueue_test(
    operator: Operator, reports: Reports, report: str, entry: PreviewEntry, email: Email, to: str
) -> str:
    if not (email.text or email.html):
        raise NotFound(f"The message for {entry.origin} has no stored content. {entry.problem}")
    provider = reports.report(report).provider
    options: Options = {"lane": "bulk", "provider": provider, "expiry": TEST_LIFETIME}
    test = replace(email, to=to, cc=(), bcc=(), subject=TEST + email.subject)
    new = Preparer(operator.context, options).prepare(test, f"preview-{uuid.uuid4().hex}")
    with operator.context.database.write() as tx:
        intake.add(tx, [new])
        audit.note(tx, operator.name, "test", f"report {report}", entry.origin)
    return new.id


def preview_composer(reports: Reports, plan: Plan) -> Composer:
    """Renders as a run does, but with an unsubscribe link that names nobody and does nothing."""
    options: Options = {"lane": "bulk", "provider": reports.report(plan.name).provider}
    return Composer(Preparer(_without_keys(reports.context), options), plan)


def stored_email(context: DeliveryContext, report: str, seq: int) -> Email | None:
    """Whoever looks at an owner's mail must not be able to unsubscribe that owner by a click."""
    if not isinstance(content := fetching.read(context, seq), EmailContent):
        return None
    relinked = with_dead_link(context, content, report)
    return Email(
        to=[*map(str, content.to)],
        subject=content.subject,
        text=relinked.text,
        html=relinked.html,
        sender=str(content.sender),
        cc=[*map(str, content.cc)],
        bcc=[*map(str, content.bcc)],
        reply_to=[*map(str, content.reply_to)],
        headers=dict(relinked.headers),
        attachments=content.attachments,
    )


def with_dead_link(context: DeliveryContext, content: EmailContent, report: str) -> EmailContent:
    """The same mail, with an unsubscribe link that does nothing."""
    addressed = content._replace(to=(Address(""),))  # A dead letter may have no address.
    return unsubscribe.relinked(_without_keys(context), addressed, report)._replace(to=content.to)


def _run_to_show(reports: Reports, name: str, period: Period | None) -> Run | None:
    with reports.context.database.read() as tx:
        for latest in () if period else runs.find(tx, name):
            # This is the run that `approve` would release.
            if latest.awaits_approval and not runs.expired_while_held(tx, latest):
                return latest
        wanted = period_name(reports.period(name, period, tx))
        return next(iter(runs.find(tx, name, wanted)), None)


def _stored_entry(context: DeliveryContext, run: Run, mail: StoredMail) -> PreviewEntry:
    origin, problem = mail.origin or "", None
    if mail.state == "dead":
        problem = (mail.detail or explain(mail.reason)).removeprefix(f"{origin}: ")

    def load() -> tuple[Email, str | None]:
        email = stored_email(context, run.report, mail.seq)
        return email or Email(to=mail.to, subject=mail.subject), problem

    group = group_of(mail.key)
    return PreviewEntry(group, mail.to, origin, load, mail.id, mail.state, problem, True)


def _rendered(composer: Composer, clipped: Clipped, entry: Entry) -> tuple[Email, str | None]:
    email = composer.plain(entry)[0]
    clipped.check(email.html, entry.origin, entry.to)
    return replace(email, cc=entry.cc, bcc=entry.bcc), composer.problem(entry, email)


class _NoKeys(Keyring):
    def seal(self, data: bytes) -> tuple[str, bytes]:
        return "", b"preview"


def _without_keys(context: DeliveryContext) -> DeliveryContext:
    url = context.public_url or "https://preview.invalid"
    return replace(context, keyring=_NoKeys([]), public_url=url)


@contextmanager
def _empty_ledger() -> Iterator[Transaction]:
    """Lets a run's checks be asked about a first run, and leaves nothing behind."""
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Database(f"sqlite:///{folder}/empty.db")) as database,
        database.read() as tx,
    ):
        yield tx
