"""Removing what is old and resolved. Each call does one short batch, and returns its size."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

from sqlalchemy import ColumnElement, Table, case, func, select, tuple_

from sendledger.core.message import UNFINISHED_STATES
from sendledger.core.setting_types import DAY
from sendledger.ledger.db.ids import has_id
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.events import progress, reading
from sendledger.ledger.messages import contents, labelling, snapshots, tagging
from sendledger.ledger.messages.recipients import IS_LISTED
from sendledger.ledger.messages.snapshots import OLDEST_FIRST, in_state, m
from sendledger.ledger.reports.ticks import HAS_RUN
from sendledger.ledger.shared import watermarks
from sendledger.ledger.tables import (
    actions,
    attempts,
    dismissals,
    events,
    inboxes,
    messages,
    nonces,
    observations,
    plans,
    recipients,
    refresh_tokens,
    reset_requests,
    reset_tokens,
    runs,
    sessions,
    submissions,
    summaries,
    ticks,
)

#: Replaces removed text, so that a listing can tell "removed" from "never had any".
REMOVED = "(removed)"
BATCH = 500

UNRESOLVED = in_state(*UNFINISHED_STATES, "dead")


def bodies(tx: Transaction, before: float) -> int:
    return _resolved(tx, "bodies_pruned", before, contents.prune)


def detail(tx: Transaction, before: float) -> int:
    return _resolved(tx, "detail_pruned", before, _remove_detail)


def remove_recipients(tx: Transaction, *which: ColumnElement[bool]) -> None:
    """Remove recipients, but keep the fact that one was refused, since such mail is counted."""
    r = recipients.c
    gone = tx.execute(recipients.delete().where(*which).returning(r.seq, IS_LISTED)).all()
    refused = {seq for seq, is_listed in gone if is_listed}
    if refused:
        tx.execute(recipients.delete().where(r.seq.in_(refused), r.address == REMOVED))
        rows = [{"seq": seq, "address": REMOVED, "refusal": REMOVED} for seq in refused]
        tx.execute(recipients.insert(), rows)


def remove_description(tx: Transaction, seqs: Sequence[int], *, all_detail: bool = False) -> None:
    """It is one update either way, since each update of a message leaves a dead row."""
    origin = case((m.origin.is_not(None), REMOVED))
    update = messages.update().where(m.seq.in_(seqs))
    update = update.values(subject=REMOVED, origin=origin, detail=None, poll_at=None)
    if all_detail:
        # A start with no attempt beside it would read as a call in flight.
        update = update.values(
            recipient=REMOVED, provider_id=None, started_at=None, traceparent=None
        )
    tx.execute(update)
    tagging.remove(tx, seqs)


def old_resets(tx: Transaction, before: float) -> int:
    q, t = reset_requests.c, reset_tokens.c
    open_mail = select(m.seq).where(has_id(q.message_id), UNRESOLVED).exists()
    live = select(t.digest).where(t.request_id == q.id, t.expires_at >= before).exists()
    old = select(q.id).where(q.decided_at < before, ~open_mail, ~live).limit(BATCH)
    ids = tx.execute(old).scalars().all()
    remove_resets(tx, ids)
    return len(ids)


def remove_resets(tx: Transaction, ids: Sequence[str]) -> None:
    # Delete the request first. That waits for a decision under way, whose token is then deleted
    # too.
    tx.execute(reset_requests.delete().where(reset_requests.c.id.in_(ids)))
    tx.execute(reset_tokens.delete().where(reset_tokens.c.request_id.in_(ids)))


def old_summaries(tx: Transaction, before: float) -> int:
    return delete_batch(tx, summaries, summaries.c.run_id.in_(closed_runs(before)))


def old_plans(tx: Transaction, before: float) -> int:
    return delete_batch(tx, plans, plans.c.run_id.in_(closed_runs(before)), limit=1)


def old_accounting(tx: Transaction, before: float) -> int:
    old = closed_runs(before).where(runs.c.accounting.is_not(None)).limit(BATCH)
    ids = tx.execute(old).scalars().all()
    pruned = runs.update().where(runs.c.id.in_(ids)).values(accounting=None, rebuild_error=None)
    return tx.execute(pruned).rowcount


def old_actions(tx: Transaction, before: float) -> int:
    """Prune old actions. An action on a message is pruned with that message's detail instead."""
    return delete_batch(tx, actions, actions.c.seq.is_(None), actions.c.at < before)


def old_sessions(tx: Transaction, before: float) -> int:
    return delete_batch(tx, sessions, sessions.c.started_at < before)


def old_submissions(tx: Transaction, before: float) -> int:
    return delete_batch(tx, submissions, submissions.c.started_at < before)


def old_dismissals(tx: Transaction, before: float) -> int:
    return delete_batch(tx, dismissals, dismissals.c.keep_until < before)


def old_refresh_tokens(tx: Transaction, _: float) -> int:
    """Those that are unused for longer than Microsoft (90 days) or Google (6 months) allows."""
    return delete_batch(tx, refresh_tokens, refresh_tokens.c.used_at < tx.now - 200 * DAY)


def old_nonces(tx: Transaction, _: float) -> int:
    """By now their signatures are refused as stale."""
    return delete_batch(tx, nonces, nonces.c.at < tx.now - DAY)


def old_inboxes(tx: Transaction, before: float) -> int:
    """Prune the cursors of inboxes that no worker has read for a year."""
    return delete_batch(tx, inboxes, inboxes.c.due_at < min(before, tx.now - 365 * DAY))


def old_events(tx: Transaction, before: float) -> int:
    """Prune from the front only, and leave the last one's position, so readers can see the gap."""
    reading.number(tx)  # This also takes the readers' lock.
    e = events.c
    first = select(e.position, e.at).where(e.position > reading.pruned_to(tx)).order_by(e.position)
    if owed := progress.first_owed(tx):
        first = first.where(e.position < owed)
    old = list(takewhile(lambda row: row.at < before, tx.execute(first.limit(BATCH)).all()))
    if old:
        tx.execute(events.delete().where(e.position < old[-1].position))
        emptied = {c.name: None for c in e if c.name not in ("id", "position", "mark", "at")}
        tx.execute(events.update().where(e.position == old[-1].position).values(emptied))
    return len(old)


def old_ticks(tx: Transaction, before: float) -> int:
    """Prune old ticks, except missed ones and the latest, which the scheduler reads."""
    t, other = ticks.c, ticks.alias().c
    latest = select(func.max(other.at)).where(other.report == t.report).scalar_subquery()
    return delete_batch(tx, ticks, t.at < before, t.at < latest, HAS_RUN)


def _resolved(
    tx: Transaction, job: str, before: float, remove: Callable[[Transaction, Sequence[int]], None]
) -> int:
    """Prune the next batch of messages that finished after the job's watermark.

    Dead letters are skipped. Resolving one gives it a new finish time, past the watermark again.
    """
    ahead = (m.finished_at > watermarks.lock(tx, job), m.finished_at <= before, m.state != "dead")
    next_ends = select(m.finished_at).where(*ahead).order_by(m.finished_at).limit(BATCH)
    if not (ends := tx.execute(next_ends).scalars().all()):
        return 0
    batch = select(m.seq).where(*ahead, m.finished_at <= ends[-1]).order_by(OLDEST_FIRST)
    seqs = tx.execute(snapshots.locking(batch, skip_locked=False)).scalars().all()
    remove(tx, seqs)
    watermarks.move(tx, job, ends[-1])
    return len(seqs)


def _remove_detail(tx: Transaction, seqs: Sequence[int]) -> None:
    contents.prune(tx, seqs)
    for table in (attempts, observations, actions):
        tx.execute(table.delete().where(table.c.seq.in_(seqs)))
    remove_recipients(tx, recipients.c.seq.in_(seqs))
    remove_description(tx, seqs, all_detail=True)
    labelling.remove(tx, seqs)


def closed_runs(before: float) -> Any:
    open_mail = select(m.seq).where(UNRESOLVED, m.run_id == runs.c.id).exists()
    return select(runs.c.id).where(runs.c.open_until < before, ~open_mail)


def delete_batch(
    tx: Transaction, table: Table, *which: ColumnElement[bool], limit: int = BATCH
) -> int:
    keys = [tuple(row) for row in tx.execute(select(*table.primary_key).where(*which).limit(limit))]
    if keys:
        tx.execute(table.delete().where(tuple_(*table.primary_key).in_(keys)))
    return len(keys)
