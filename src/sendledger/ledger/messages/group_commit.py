"""Group commit: one transaction records all results that are ready, and claims new messages."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from sendledger.core.blame import Blame, Suspect
from sendledger.core.message_events import RefundAttempt
from sendledger.core.outcome import Accepted, Unknown
from sendledger.core.policy import Policy
from sendledger.core.provider_health import Call, Health, judge
from sendledger.ledger.db import wakeups
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.messages import bookmarks, results, snapshots, transitions
from sendledger.ledger.messages.claims import Capacity, Claim, Claimer, Scope
from sendledger.ledger.messages.results import Result
from sendledger.ledger.messages.snapshots import m
from sendledger.ledger.messages.transitions import Transition
from sendledger.ledger.shared import counters, provider_health, suppressions


@dataclass(slots=True)
class GroupCommit:
    """A worker fills in the first group of fields, and `run` fills in the second."""

    policies: Mapping[str, Policy]
    default_policy: Policy  # For a provider that this worker does not have.
    results: Sequence[Result] = ()
    renewals: Sequence[Claim] = ()
    in_flight: Sequence[Claim] = ()
    capacities: Mapping[str, Capacity] = field(default_factory=dict)
    reap: bool = False
    key_ids: Sequence[str] = ()
    scope: Scope = field(default_factory=Scope)

    claims: list[Claim] = field(default_factory=list)
    renewed: set[tuple[int, int]] = field(default_factory=set)  # Each `seq` and `lease_id`.
    lapsed: list[str] = field(default_factory=list)
    closed: set[str] = field(default_factory=set)  # Providers that are paused or throttled.
    changed_pauses: dict[str, Health] = field(default_factory=dict)
    changed_senders: list[tuple[str, bool]] = field(default_factory=list)  # Provider, is paused.
    others_committed: bool = False  # Only SQLite has to ask: PostgreSQL notifies.
    wait: float = math.inf  # Seconds until there may be more to claim.
    _healths: dict[str, Health] = field(default_factory=dict)

    def run(self, tx: Transaction) -> None:
        """Messages are always locked before providers, and claims skip rows that are locked."""
        names = sorted({*self.capacities, *(result.claim.provider for result in self.results)})
        self.others_committed = tx.dialect == "sqlite" and wakeups.others_committed(tx)
        if self.reap:
            tx.plan_afresh()
        health_of = partial(self._health_of, tx)
        results.record(tx, self.results, self._policy_of, health_of)
        leases = [(claim.seq, claim.lease_id) for claim in self.renewals]
        self.renewed = transitions.renew_leases(tx, leases, self.default_policy.lease)
        if self.reap:
            self._reap(tx)
        for name in names:
            self._serve(tx, name)
        if any(result.claim.sealed for result in self.results):
            transitions.wipe_sealed(tx)

    def _reap(self, tx: Transaction) -> None:
        """The search steps over every send since the last vacuum, so a busy worker spaces it."""
        bookmark = bookmarks.of(tx, "lapsed leases")
        if not (tx.dialect == "postgresql" and self.results and bookmark.holds(tx.now)):
            with bookmark.from_the_start(tx.now):
                self.lapsed = results.reap(tx, self._policy_of, sparing=self.in_flight)

    def _policy_of(self, name: str) -> Policy:
        return self.policies.get(name, self.default_policy)

    def _health_of(self, tx: Transaction, name: str) -> Health:
        """The provider's health, read without a lock when it is first needed."""
        if name not in self._healths:
            self._healths[name] = provider_health.load(tx, name)
        return self._healths[name]

    def _serve(self, tx: Transaction, name: str) -> None:
        policy = self.policies[name]
        own = [result for result in self.results if result.claim.provider == name]
        # While all goes well nothing changes, and workers need not queue for this row.
        lock = bool(policy.rate or policy.daily_quota)
        stored = provider_health.load(tx, name, lock=True) if lock else self._health_of(tx, name)
        health, refunded = _judged(stored, own, policy, tx.now)
        if not lock and (health != stored or stored.paused_for or _has_paused_sender(stored)):
            stored = provider_health.load(tx, name, lock=True)
            health, refunded = _judged(stored, own, policy, tx.now)
        if refunded:
            self._refund_attempt(tx, refunded, health)
        if health.blame != stored.blame:
            self._follow_senders(tx, name, stored, health)
        counters.count(tx, "failed_attempts", name, (r.outcome.name for r in own if _failed(r)))
        if policy.daily_quota:
            _refund_quota(tx, own)
        if capacity := self.capacities.get(name):
            claimer = Claimer(tx, name, policy, health, self.key_ids, self.scope)
            claimed = claimer.claim(capacity)
            health = claimer.health
            self.claims += claimed.claims
            if claimed.closed:
                self.closed.add(name)
            self.wait = min(self.wait, claimed.next_at - tx.now)
        if health != stored:
            provider_health.save(tx, name, health)
        if health.paused_for != stored.paused_for:
            self.changed_pauses[name] = health
            tx.wake_workers()

    def _refund_attempt(self, tx: Transaction, refunded: Sequence[Suspect], health: Health) -> None:
        """Give these messages their attempts back, and lift the suppressions that they caused."""
        events = {
            each.seq: RefundAttempt(
                each.attempts, each.failures, each.reason, health.recovered_at or 0
            )
            for each in refunded
        }
        # Waiting for a message's lock while holding the provider's could deadlock.
        free = snapshots.pick(tx, m.seq.in_(events), limit=len(events))
        for seq in free:
            suppressions.lift_caused_by(tx, seq)
        decided = transitions.apply(tx, {seq: events[seq] for seq in free}, self._policy_of)
        for result in self.results:
            if result.after and isinstance(made := decided.get(result.claim.seq), Transition):
                result.after = made.after

    def _follow_senders(self, tx: Transaction, name: str, stored: Health, health: Health) -> None:
        before, after = (Blame.load(each.blame).paused_senders.keys() for each in (stored, health))
        self.changed_senders += [(name, sender in after) for sender in before ^ after]
        if resumed := before - after:
            provider_health.stop_waiting_for(tx, name, resumed)
            tx.wake_workers()


def _judged(
    health: Health, own: Sequence[Result], policy: Policy, now: float
) -> tuple[Health, list[Suspect]]:
    if health.is_sound and all(isinstance(result.outcome, Accepted) for result in own):
        return health, []
    calls = (
        Call(r.claim.seq, r.claim.started_at, r.outcome, r.claim.snapshot, r.after) for r in own
    )
    return judge(health, calls, policy, now)


def _has_paused_sender(health: Health) -> bool:
    return bool(health.blame and Blame.load(health.blame).paused_senders)


def _failed(result: Result) -> bool:
    return result.after is not None and not isinstance(result.outcome, Accepted)


def _refund_quota(tx: Transaction, own: Sequence[Result]) -> None:
    for result in own:
        if _failed(result) and not isinstance(result.outcome, Unknown):
            claim = result.claim
            provider_health.count_usage(
                tx, claim.provider, claim.started_at, -claim.snapshot.recipient_count
            )
