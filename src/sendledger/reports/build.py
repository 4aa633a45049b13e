"""Building a run: pinning its plan, then rendering it into held messages in short transactions.

The plan is stored once, so that every builder works from the same rows and template.
"""

import json
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from sendledger.content.clipping import Clipped
from sendledger.core.message import Email
from sendledger.core.message_events import MoveToRun
from sendledger.core.period import parse_period
from sendledger.delivery.context import DeliveryContext
from sendledger.delivery.options import Options
from sendledger.delivery.preparing import Preparer, fingerprint
from sendledger.ledger.messages import transitions
from sendledger.ledger.messages.intake import NewMessage
from sendledger.ledger.reports import corrections, overrides, runs
from sendledger.ledger.reports.rosters import Outcome
from sendledger.ledger.reports.runs import Run
from sendledger.logs import log
from sendledger.reports import checks, inputs
from sendledger.reports.catalogue import Catalogue
from sendledger.reports.composing import Composer
from sendledger.reports.corrections import Earlier, OlderRevisions, await_older_copies
from sendledger.reports.entry import Entry
from sendledger.reports.keys import message_key, slot_of
from sendledger.reports.owners import Owners
from sendledger.reports.plan import Plan
from sendledger.reports.roster import previous
from sendledger.reports.roster.recording import Recorder
from sendledger.reports.scheduling.recipients import set_time
from sendledger.reports.settings import ReportSettings
from sendledger.reports.summaries.writer import Writer, check_summary

BATCH = 250
BATCH_BYTES = 8_000_000
BATCH_SECONDS = 2
_HOLD_SECONDS = 0.001


@dataclass(frozen=True, slots=True)
class _Draft:
    key: str
    entry: Entry
    email: Email
    said: bytes
    corrects: bool
    readdressed: bool


@dataclass(slots=True)
class _Batch:
    done: int = 0  # How many entries were looked at.
    drafts: list[_Draft] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)  # One for each of those entries.
    kept: list[int] = field(default_factory=list)  # Older copies in doubt with the same content.


def build(context: DeliveryContext, run: Run, plan: Plan, report: ReportSettings) -> Iterator[Run]:
    """Yield the run after each batch. A build that is killed goes on from its last batch."""
    options: Options = {
        "lane": "bulk",
        "expiry": datetime.fromtimestamp(run.expires_at, UTC),
        "provider": report.provider,
        "on_unknown": report.on_unknown,
        "max_attempts": report.max_attempts,
    }
    plan_id, owners = run.plan_id, Owners(plan, report)
    writer = Writer(context, run, plan, report) if plan.pinned.get("summary") else None
    yield from await_older_copies(context, run)
    older, recorder = OlderRevisions(context, run, plan), Recorder(context.database, run, plan)
    composer = Composer(Preparer(context, options), previous.following(plan, older.addressed))
    with composer.on_spare_cores(len(plan.entries) - run.built, report.render_processes):
        while run.plan_id == plan_id and not (run.built_at or run.cancelled_at or run.error):
            entries = plan.entries[run.built : run.built + BATCH]
            with context.database.read() as tx:
                earlier = older.read(tx, entries, lock=False)
            batch = draft_batch(run, entries, earlier, older, composer)
            groups = (draft.entry.group for draft in batch.drafts)
            texts = (yield from writer.write(groups)) if writer else {}
            if texts is None:
                return
            new = [_message(run, plan, each, composer, owners, texts) for each in batch.drafts]
            clipped = Clipped()
            for draft in batch.drafts:
                clipped.check(draft.email.html, draft.entry.origin, draft.entry.to)
            members = recorder.members(run.built, batch.outcomes)
            with context.database.write() as tx:
                drafted_for, run = run, runs.get(tx, run.id, lock=True)
                # If an older copy was resolved or erased meanwhile, the batch is drafted again.
                now = older.read(tx, entries[: batch.done], lock=True)
                if now == earlier[: batch.done] and runs.can_add(run, drafted_for):
                    keep = MoveToRun(run.id, run.expires_at)
                    transitions.apply_to_all(tx, batch.kept, keep, context.policy_of)
                    if clipped:
                        runs.update(tx, run.id, warning=clipped.warning(run.warning))
                    recorder.add(tx, run, members)
                    run = runs.add_built(tx, run, new, batch.done, context.settings.lease)
                if writer and run.built_at and run.plan_id == plan_id:
                    writer.hold_if_lacking(tx)
                    run = runs.get(tx, run.id)
            yield run


def rehearse(context: DeliveryContext, plan: Plan, report: ReportSettings) -> list[str]:
    """Do all that a build does except store it. Returns the reason for each dead letter."""
    composer = Composer(Preparer(context, {"lane": "bulk", "provider": report.provider}), plan)
    if plan.pinned.get("summary"):
        check_summary(plan, report)
    made = (composer.message("rehearsal", entry, *composer.plain(entry)) for entry in plan.entries)
    with composer.on_spare_cores(len(plan.entries), report.render_processes):
        return [message.detail for message in made if message.detail]


def draft_batch(
    run: Run,
    entries: Sequence[Entry],
    earlier: Sequence[Earlier],
    older: OlderRevisions,
    composer: Composer,
) -> _Batch:
    """Render entries until the batch is full, and draft a mail for those who need this content."""
    batch, size, deadline = _Batch(), 0, time.monotonic() + BATCH_SECONDS
    released_at = time.monotonic()
    for listed, so_far in zip(entries, earlier, strict=True):
        batch.done += 1
        batch.outcomes.append("stopped")
        if so_far.stopped:
            continue
        entry = older.addressed(listed)
        email, said = composer.plain(entry)
        same = {fingerprint(said)}
        if email.html and (so_far.had or so_far.dropped) and so_far.had not in same:
            same.add(fingerprint(composer.said_in_first_release(entry)))
        if so_far.had in same:
            batch.outcomes[-1] = "unchanged"
            batch.kept += [so_far.unresolved] if so_far.unresolved else []
        for owed in older.owed(run, listed, so_far, same):
            if owed.listed is listed:
                batch.outcomes[-1] = "built"
            key = message_key(run, slot_of(owed.listed))
            batch.drafts.append(
                _Draft(key, owed.entry, email, said, owed.corrects, owed.readdressed)
            )
            size += len(email.html or email.text or "")
            size += sum(len(file.content) for file in email.attachments)
        if time.monotonic() > released_at + _HOLD_SECONDS:
            time.sleep(0)  # Release the GIL, in case the worker's threads are waiting.
            released_at = time.monotonic()
        if size > BATCH_BYTES or time.monotonic() > deadline:
            break
    return batch


def _message(
    run: Run,
    plan: Plan,
    draft: _Draft,
    composer: Composer,
    owners: Owners,
    summaries: Mapping[str, str | None],
) -> NewMessage:
    entry, email, summary = draft.entry, draft.email, summaries.get(draft.entry.group)
    if summary or draft.corrects:
        email = composer.in_full(entry, summary, draft.corrects)
    message = composer.message(draft.key, entry, email, draft.said)
    set_time(message, run, plan, entry.group)
    message.run_id, message.owner = run.id, owners.of(entry.group)
    message.revision = 2 if draft.readdressed else 1  # So that the next correction finds it.
    return message


def pinned_plan(reports: Catalogue, run: Run, fresh: Plan | None) -> tuple[Run, Plan | None]:
    """The plan that the run has stored; if it has none, the files are read and stored now."""
    database = reports.context.database
    while run.error:
        with database.write() as tx:
            corrections.give_back(tx, run, reports.context.policy_of)
            if not runs.discard_failed_build(tx, run.id):
                run = runs.get(tx, run.id)
                break
    plan_id = uuid.uuid4().hex
    if run.plan_id is None:
        fresh = fresh or reports.plan(run.report, parse_period(run.period))
        _pin(reports, run, plan_id, fresh)
    with database.write() as tx:
        run = runs.get(tx, run.id, lock=True)
        stored = None if run.plan_id == plan_id else runs.load_plan(tx, run.id)
    if run.plan_id == plan_id:
        return run, fresh
    return run, Plan.from_bytes(stored) if stored else None


def _pin(reports: Catalogue, run: Run, plan_id: str, plan: Plan) -> None:
    with reports.context.database.read() as tx:
        approval_reasons = list(checks.approval_reasons(tx, run, plan, reports.report(run.report)))
        warning = " ".join(reports.warnings(plan, max(run.expires_at - tx.now, 1), tx)) or None
    approval_reasons += inputs.approval_reasons(reports, run, plan)
    data, digests = plan.to_bytes(), inputs.digests(reports, plan)
    facts = {
        "total": len(plan.entries),
        "template_digest": plan.template_digest,
        "source_digest": plan.source_digest,
        "rows_digest": plan.rows_digest,
        "as_of": plan.as_of and plan.as_of.isoformat(),
        "inputs": inputs.confirmed(digests) if run.is_confirmed else digests,
        "accounting": json.dumps(plan.accounting),
        "warning": warning,
    }
    with reports.context.database.write() as tx:
        if runs.pin_plan(tx, run.id, plan_id, data, **facts):
            overrides.note_use(tx, run.report, run.id, plan.overrides_used)
            for why in approval_reasons:
                runs.add_approval_reason(tx, run.id, why)
    if warning:
        log.warning("run_warning", run=run.name, note=warning)
