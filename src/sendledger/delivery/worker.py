"""The worker: commit attempts, call providers with no transaction open, record the outcomes."""

import asyncio
import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from sendledger.core import tracing
from sendledger.core.errors import LedgerUnavailable
from sendledger.core.outcome import Accepted, NotStarted, Outcome, Rejected, Unknown
from sendledger.delivery import calls, fetching
from sendledger.delivery.context import DeliveryContext
from sendledger.delivery.periodic import PeriodicTask, wait_for
from sendledger.delivery.slots import Lease, Slots
from sendledger.ledger.db import wakeups
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.messages.claims import Claim, Scope, load_traceparents
from sendledger.ledger.messages.group_commit import GroupCommit
from sendledger.ledger.messages.results import Result
from sendledger.ledger.shared import provider_health
from sendledger.logs import describe, log, log_each

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

    from sendledger.delivery.spans import Spans

POLL = 1.0
BURST = 8
MAX_COMMIT_DELAY = 0.02
MAX_RECONNECT_WAIT = 2.0


class Worker:
    """Claims due messages and sends them. An instance runs once, on one event loop.

    Each turn is one group commit: a transaction that records the outcomes of finished calls, renews
    leases and claims more messages. A provider is called only after its claim has been committed,
    so a crash always leaves a record of the attempt.
    """

    def __init__(
        self, context: DeliveryContext, periodic_tasks: Sequence[PeriodicTask], scope: Scope
    ) -> None:
        self.context = context
        self.periodic_tasks = periodic_tasks
        self.scope = scope
        #: Set while no call is in flight and the last group commit found nothing to start.
        self.idle = asyncio.Event()
        #: When the last group commit succeeded, on the monotonic clock.
        self.progressed_at = time.monotonic()
        #: How many messages it has claimed.
        self.attempts = 0
        self._slots = Slots(context.providers)
        self._calls: dict[Claim, asyncio.Task[object]] = {}
        self._spans: Spans | None = None
        self._results: list[Result] = []
        self._woken = asyncio.Event()
        self._stopped_at = math.inf
        self._reap_at = 0.0
        self._claim_took = 0.0
        self._failures = 0
        self._probed = False
        # Group commits have their own thread, so that no task or adapter can delay them.
        self._ledger_thread = ThreadPoolExecutor(1, "sendledger-ledger")

    @property
    def stopping(self) -> bool:
        return self._stopped_at < math.inf

    def is_making_progress(self) -> bool:
        """An idle worker still commits every second, so silence means that it is stuck."""
        return time.monotonic() - self.progressed_at < max(self.context.settings.lease, 3 * POLL)

    def stop(self) -> None:
        """Claim no more. `run` returns once the calls in flight are finished and recorded."""
        self._stopped_at = min(self._stopped_at, time.monotonic())
        for task in self.periodic_tasks:
            task.halted = True
        self._woken.set()

    def trace_to(self, provider: "TracerProvider") -> None:
        from sendledger.delivery.spans import Spans

        self._spans = Spans(provider)

    def _adopt_tracing(self) -> None:
        """An application may set its tracer provider after it has started the worker."""
        get_provider = getattr(tracing.api(), "get_tracer_provider", None)
        if not self._spans and get_provider:
            provider, api = get_provider(), tracing.api()
            if not isinstance(provider, api.ProxyTracerProvider | api.NoOpTracerProvider):
                self.trace_to(provider)

    def wake(self) -> None:
        self._woken.set()

    def look_again(self) -> None:
        """Wake the worker, and have it check for lapsed leases. `idle` is clear until it has."""
        self.idle.clear()
        self._reap_at = 0
        self.wake()

    async def run(self) -> None:
        beside = [asyncio.create_task(task.repeat()) for task in self.periodic_tasks]
        if self.periodic_tasks:  # A worker without tasks is handed ids, and need not listen.
            listening = wakeups.on_commit(self.context.database, self._on_wakeup)
            beside.append(asyncio.create_task(listening))
        try:
            while not self._is_finished():
                await self._wait_for_quick_calls()
                self._woken.clear()
                wait = await self._turn()
                if not self._woken.is_set() and not self._is_finished():
                    await wait_for(self._woken, wait)
        finally:
            await self._shut_down([*beside, *self._calls.values()])

    def _on_wakeup(self) -> None:
        self.wake()
        # On SQLite, the next group commit finds out whether another connection committed.
        if self.context.database.dialect != "sqlite":
            self._wake_tasks()

    def _wake_tasks(self) -> None:
        for task in self.periodic_tasks:
            if task.on_commit:
                task.wake()

    def _is_finished(self) -> bool:
        if not self.stopping or self._slots.busy:
            return False
        patience = self.context.settings.lease
        gave_up = self._failures and time.monotonic() > self._stopped_at + patience
        return not self._results or bool(gave_up)

    async def _wait_for_quick_calls(self) -> None:
        """Let a few calls that are about as quick as a commit share one.

        Otherwise they split into two groups, and each waits through the other's commit too.
        """
        # A lease starts before its commit, so this leaves a call the time of two commits.
        until = self._slots.oldest_began + min(3 * self._claim_took, MAX_COMMIT_DELAY)
        while self._slots.busy and 0 < len(self._results) < BURST:
            if (left := until - time.monotonic()) <= 0:
                break
            self._woken.clear()
            await wait_for(self._woken, left)

    async def _turn(self) -> float:
        """Run one group commit and start its calls. Returns the seconds to sleep afterwards."""
        lease = Lease(self.context.settings.lease)
        group_commit = self._next_group_commit(lease.began)
        loop = asyncio.get_running_loop()
        try:
            await loop.run_in_executor(self._ledger_thread, self._commit, group_commit)
        except Exception as error:
            await self._keep_for_later(group_commit, error)
            return 0
        if self._failures:
            log.warning("ledger_recovered")
        self._failures, self.progressed_at = 0, time.monotonic()
        if group_commit.claims:
            self._claim_took = self.progressed_at - lease.began
        self._slots.renewed(group_commit.renewals, lease, group_commit.renewed)
        for claim in group_commit.claims:
            self._slots.take(claim, lease)
        self.attempts += len(group_commit.claims)
        self._start_calls(group_commit.claims)
        self._on_committed(group_commit)
        if self._slots.busy or self._results:
            self.idle.clear()
        elif group_commit.wait > 0 and self._reap_at:
            self.idle.set()
        return max(0, min(group_commit.wait, POLL, self.context.settings.lease / 6))

    def _start_calls(self, claims: Sequence[Claim]) -> None:
        """Start a few calls on each pass of the event loop.

        Calls that leave all at once come back all at once. The provider, this thread and the
        ledger would then take turns instead of working side by side.
        """
        loop = asyncio.get_running_loop()
        for claim in claims[:BURST]:
            call = loop.create_task(
                self._spans.around(claim, partial(self._attempt, claim))
                if self._spans
                else self._attempt(claim)
            )
            if not call.done():  # An application's loop may start tasks eagerly.
                self._calls[claim] = call
        if len(claims) > BURST:
            loop.call_soon(self._start_calls, claims[BURST:])

    def _next_group_commit(self, now: float) -> GroupCommit:
        results, self._results = self._results, []
        if reap := now >= self._reap_at:
            self._reap_at = now + min(POLL, self.context.settings.lease / 2)
            self._adopt_tracing()
        return GroupCommit(
            policies=self.context.policies,
            default_policy=self.context.default_policy,
            results=results,
            renewals=self._slots.due_for_renewal(now),
            in_flight=self._slots.claims,
            capacities={} if self.stopping else self._slots.capacities(),
            reap=reap,
            key_ids=self.context.keyring.key_ids,
            scope=self.scope,
        )

    def _commit(self, group_commit: GroupCommit) -> None:
        # Probe paused providers once, since a restart may bring new credentials.
        if not self._probed:
            for name in self.context.providers:
                with self.context.database.write() as tx:
                    provider_health.probe_now(tx, name)
            self._probed = True
        with self.context.database.write("send") as tx:
            self._transact(tx, group_commit)
            if self._spans and group_commit.claims:
                load_traceparents(tx, group_commit.claims)

    def _transact(self, tx: Transaction, group_commit: GroupCommit) -> None:
        group_commit.run(tx)

    def _on_committed(self, group_commit: GroupCommit) -> None:
        _log_group_commit(group_commit)
        if group_commit.others_committed:
            self._wake_tasks()

    async def _keep_for_later(self, group_commit: GroupCommit, error: Exception) -> None:
        log.error("ledger_failed", error=describe(error))
        # The commit may have gone through. If so, these claims must not be left to lapse.
        unstarted = [Result(claim, NotStarted()) for claim in group_commit.claims]
        kept = group_commit.results
        if self._failures >= 3 and not isinstance(error, LedgerUnavailable):
            kept = await asyncio.to_thread(self._record_singly, kept)
        self._results[:0] = [*kept, *unstarted]
        self._failures += 1
        await asyncio.sleep(min(0.05 * self._failures, MAX_RECONNECT_WAIT))

    def _record_singly(self, results: Sequence[Result]) -> list[Result]:
        """Record results one by one, so that a bad one blocks no other. Returns those left."""
        for position, result in enumerate(results):
            try:
                alone = GroupCommit(self.context.policies, self.context.default_policy, [result])
                self._commit(alone)
                _log_group_commit(alone)
            except LedgerUnavailable:
                return list(results[position:])
            except Exception:
                _log_not_recorded(result)
        return []

    async def _attempt(self, claim: Claim) -> Outcome | NotStarted:
        outcome: Outcome | NotStarted = NotStarted()
        try:
            is_away = claim.content and claim.content.away
            wait = await fetching.for_attempt(self.context, claim, self.scope) if is_away else None
            message = wait or calls.outgoing(self.context, claim)
            if isinstance(message, (Rejected, NotStarted)):
                outcome = message
            elif self.stopping or self._slots.may_have_lapsed(claim):
                outcome = NotStarted()
            else:
                outcome = Unknown("The call was broken off.")
                outcome = await calls.send(self.context.providers[claim.provider], message)
                outcome = calls.noting_diversion(self.context, outcome)
        finally:
            self._calls.pop(claim, None)
            self._slots.release(claim)
            self._results.append(Result(claim, outcome))
            self._woken.set()
        return outcome

    async def _shut_down(self, tasks: Sequence[asyncio.Task[object]]) -> None:
        # Calls that have not started yet must see that the worker is stopping.
        self._stopped_at = min(self._stopped_at, time.monotonic())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        for result in self._results:  # The log is their only record. Their leases will lapse.
            _log_not_recorded(result)
        for provider in self.context.providers.values():
            with suppress(Exception):
                await provider.close()
            if provider.inbox:
                with suppress(Exception):
                    await provider.inbox.close()
        await asyncio.gather(*(t.close() for t in self.periodic_tasks if t.close))
        self._ledger_thread.shutdown(wait=False)
        self.idle.set()


def _log_group_commit(group_commit: GroupCommit) -> None:
    """Log each attempt that was recorded, and each lease, sender or provider that changed."""
    log_each(
        "attempt", [_log_fields(each) for each in group_commit.results if not _is_trouble(each)]
    )
    for result in filter(_is_trouble, group_commit.results):
        log.warning("attempt", **_log_fields(result))
    for id in group_commit.lapsed:
        log.warning("lease_lapsed", message_id=id)
    for name, is_paused in group_commit.changed_senders:
        log.warning("sender_paused" if is_paused else "sender_resumed", provider=name)
    for name, health in group_commit.changed_pauses.items():
        event = "provider_paused" if health.paused_for else "provider_resumed"
        log.warning(event, provider=name, paused_for=health.paused_for, reason=health.reason)


def _log_not_recorded(result: Result) -> None:
    log.warning("attempt_not_recorded", **_log_fields(result))


def _is_trouble(result: Result) -> bool:
    return result.after is not None and result.after.state in ("dead", "unknown")


def _log_fields(result: Result) -> dict[str, object]:
    claim, outcome = result.claim, result.outcome
    fields: dict[str, object] = {
        "message_id": claim.id,
        "attempt": claim.number,
        "provider": claim.provider,
        "outcome": outcome.name,
    }
    if isinstance(outcome, Accepted):
        fields["provider_id"] = outcome.provider_id
        fields["state"] = result.after.state if result.after else "sent"
    else:
        fields["reason"], fields["state"] = outcome.reason, result.after and result.after.state
    return fields
