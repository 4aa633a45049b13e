"""The periodic tasks that keep the ledger in order, whether or not anything is being sent.

They expire mail, follow runs, count sent mail, record a heartbeat, keep the search index and prune
finished messages. Pruning removes bodies first and detail later. Keys are never pruned.
"""

import math
from collections import Counter
from collections.abc import Callable

from sendledger.core.setting_types import DAY, HOUR, MINUTE
from sendledger.delivery import filing
from sendledger.delivery.context import DeliveryContext
from sendledger.delivery.periodic import PeriodicTask
from sendledger.delivery.settings import RetentionSettings
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.events import progress, subscriptions
from sendledger.ledger.maintenance import (
    file_retention,
    indexing,
    pruning,
    roster_retention,
    upload_retention,
)
from sendledger.ledger.messages import sweeps, transitions
from sendledger.ledger.shared import provider_health, sessions
from sendledger.ledger.shared.provider_health import HEARTBEAT
from sendledger.ledger.stats import hourly, run_ends
from sendledger.logs import log

_INDEX_EVERY = 10
_SUBSCRIBER_LIFETIME = 7 * DAY
Job = Callable[[Transaction, float], int]
_DETAIL_JOBS: dict[str, Job] = {
    "messages' detail": pruning.detail,
    "reset requests": pruning.old_resets,
    "summaries": pruning.old_summaries,
    "plans": pruning.old_plans,
    "runs' row accounting": pruning.old_accounting,
    "runs' recipients": roster_retention.old_rosters,
    "acknowledgements": roster_retention.old_acknowledgements,
    "address overrides": roster_retention.old_overrides,
    "operator actions": pruning.old_actions,
    "dismissals": pruning.old_dismissals,
    "unused refresh tokens": pruning.old_refresh_tokens,
    "webhooks' nonces": pruning.old_nonces,
    "inboxes' cursors": pruning.old_inboxes,
    "schedule ticks": pruning.old_ticks,
}


def periodic_tasks(context: DeliveryContext, *, announce: bool) -> list[PeriodicTask]:
    """A worker that takes any mail passes `announce`, so that others can tell that it is alive."""
    tasks = [
        PeriodicTask.blocking("sweep", 1, lambda: sweep(context)),
        PeriodicTask.blocking("run ends", 1, lambda: _tell_run_ends(context)),
        PeriodicTask.blocking("tally", 30, lambda: add_up_sent(context)),
        PeriodicTask.blocking("subscriptions", HOUR, lambda: _subscribe(context, announce)),
    ]
    if announce:
        tasks.append(PeriodicTask.blocking("heartbeat", HEARTBEAT, lambda: _heartbeat(context)))
    return tasks


def sweep(context: DeliveryContext) -> int:
    with context.database.write() as tx:
        subscriptions.refresh(tx)  # For the send loop.
        moved = sweeps.follow_runs(tx, context.policy_of) or sweeps.expire(tx, context.policy_of)
        transitions.wipe_sealed(tx)
    context.database.yield_write_lock()
    return moved


def _tell_run_ends(context: DeliveryContext) -> None:
    with context.database.read() as tx:
        ended = run_ends.untold(tx)
    for id in ended:
        with context.database.write() as tx:
            run_ends.tell(tx, id)


def add_up_sent(context: DeliveryContext) -> bool:
    with context.database.write() as tx:
        more = hourly.add_up(tx, margin=context.commit_margin)
    context.database.yield_write_lock()
    return more


def sweep_all(context: DeliveryContext) -> None:
    while sweep(context):
        pass


def _heartbeat(context: DeliveryContext) -> None:
    with context.database.write() as tx:
        provider_health.mark_served(tx, context.providers)


def _subscribe(context: DeliveryContext, may_forget: bool) -> None:
    with context.database.write() as tx:
        subscriptions.announce(tx)
        gone = subscriptions.forget(tx, tx.now - _SUBSCRIBER_LIFETIME) if may_forget else []
        if may_forget:
            progress.forget(tx, tx.subscribers.own.keys() - context.subscribers.keys())
    for name in gone:
        note = "No process has had it in its settings for a week, so its events are not stored."
        log.warning("subscriber_forgotten", subscriber=name, note=note)


def pruning_tasks(context: DeliveryContext, settings: RetentionSettings) -> list[PeriodicTask]:
    every = min(max(settings.bodies / 10, MINUTE), 10 * MINUTE)
    tasks = [
        PeriodicTask.blocking("prune", every, lambda: prune_batch(context, settings)),
        PeriodicTask.blocking("index", _INDEX_EVERY, lambda: index_batch(context)),
    ]
    for task in tasks:
        task.optional = task.can_wait = True
    return tasks + filing.periodic_tasks(context)


def index_batch(context: DeliveryContext) -> int:
    """Add a batch of messages to the search index, unless sending is more pressing."""
    with context.database.read() as tx:
        if not indexing.is_due(tx):
            return 0
    with context.database.write() as tx:
        done = indexing.index_new(tx) or indexing.index_old(tx)
    context.database.yield_write_lock()
    return done


def prune(context: DeliveryContext, settings: RetentionSettings) -> Counter[str]:
    """Prune all that is due, and return how many of each kind were pruned."""
    _subscribe(context, may_forget=True)  # Or one that was removed could hold events for ever.
    pruned: Counter[str] = Counter()
    while batch := prune_batch(context, settings):
        pruned += batch
    while index_batch(context):  # For a ledger that no worker looks after.
        pass
    return pruned + filing.run(filing.collect(context), filing.move(context))


def prune_batch(context: DeliveryContext, settings: RetentionSettings) -> Counter[str]:
    """Prune one batch of the first kind that has anything due."""
    detail = max(settings.detail, settings.bodies)
    jobs: list[tuple[str, Job, float]] = [("messages' bodies", pruning.bodies, settings.bodies)]
    jobs += [("records of pruned files", file_retention.old_uses, settings.backups)]
    jobs += [("recipients' rows", roster_retention.old_rows, settings.bodies)]
    jobs += [("files of unused uploads", upload_retention.unused, upload_retention.UNDO_WITHIN)]
    jobs += [("files of earlier uploads", upload_retention.superseded, settings.bodies)]
    jobs += [(kind, job, detail) for kind, job in _DETAIL_JOBS.items()]
    jobs += [("events", pruning.old_events, min(settings.events, detail))]
    jobs += [("console sessions", pruning.old_sessions, sessions.LIFETIME)]
    # A form acts only in the session that drew it, so its answer is not needed for much longer.
    jobs += [("console forms' answers", pruning.old_submissions, 2 * sessions.LIFETIME)]
    for kind, job, keep in jobs:
        if keep < math.inf:
            with context.database.write() as tx:
                done = job(tx, tx.now - max(keep, context.commit_margin))
            context.database.yield_write_lock()
            if done:
                return Counter({kind: done})
    return Counter()
