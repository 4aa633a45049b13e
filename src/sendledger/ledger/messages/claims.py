"""Claiming: committing an attempt and its lease for each message that can start at once."""

import math
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Double,
    Executable,
    Text,
    and_,
    bindparam,
    case,
    literal_column,
    or_,
    select,
    text,
    tuple_,
    union_all,
)

from sendledger.core.blame import Blame
from sendledger.core.message import LANES
from sendledger.core.message_events import Event, Postpone, Review
from sendledger.core.policy import Policy
from sendledger.core.provider_health import Health, after_calls, calls_allowed
from sendledger.core.snapshot import CLAIM_FIELDS, MessageSnapshot
from sendledger.core.state_machine import may_start
from sendledger.core.window import stored_window
from sendledger.ledger.db.dialects import Dialect, given_rows
from sendledger.ledger.db.ids import has_id_in
from sendledger.ledger.db.transaction import Transaction, as_given
from sendledger.ledger.messages import bookmarks, contents, recipients, snapshots, transitions
from sendledger.ledger.messages.bookmarks import Place
from sendledger.ledger.messages.contents import Stored
from sendledger.ledger.messages.snapshots import NOW, WITH_RUNS, m
from sendledger.ledger.messages.transitions import Transition
from sendledger.ledger.shared import provider_health
from sendledger.ledger.tables import CLAIMABLE, CLAIMABLE_IN_RUN


class Scope(NamedTuple):
    """Which messages a worker looks after. The default is all of them."""

    run_id: int | None = None
    ids: tuple[str, ...] | None = None

    def conditions(self) -> list[ColumnElement[bool]]:
        return [
            *([] if self.run_id is None else [m.run_id == self.run_id]),
            *([] if self.ids is None else [has_id_in(self.ids)]),
        ]


class Capacity(NamedTuple):
    """What a worker can start now on one provider."""

    slots: int
    slow_slots: int  # How many of them lanes other than `urgent` may take.
    # Bytes. The message that passes this limit is still taken, so that a large one can start.
    size: float


@dataclass(slots=True, eq=False)
class Claim:
    """An attempt that is committed to the ledger, and that this worker has the lease for."""

    snapshot: MessageSnapshot  # The first `CLAIM_FIELDS`, as they were just before this attempt.
    started_at: float
    lease_id: int
    seq: int
    id: str
    provider: str
    revision: int
    created_at: float
    sealed: bool
    size: int
    content: Stored | None = field(default=None, repr=False)
    left_out: frozenset[str] | None = None  # Recipients who have it already, or must not get it.
    traceparent: str | None = None  # Read only by a worker that traces.

    @property
    def number(self) -> int:
        return self.snapshot.attempts + 1


class Claimed(NamedTuple):
    claims: Sequence[Claim]
    next_at: float = math.inf  # When it is worth asking again, if nothing else happens.
    closed: bool = False  # The provider is paused or throttled, rather than busy.


@dataclass(slots=True)
class Claimer:
    """Claims one provider's messages in one transaction. `health` must be locked to change."""

    tx: Transaction
    provider: str
    policy: Policy
    health: Health
    key_ids: Sequence[str]
    scope: Scope

    def claim(self, capacity: Capacity) -> Claimed:
        now, rate = self.tx.now, self.policy.rate
        opens_at, slots = self.opens_at(), capacity.slots
        if self.health.paused_for:
            self.scope, slots = Scope(ids=self._probe(opens_at)), 1
        if opens_at > now and not (self.health.paused_for and self.scope.ids):
            return Claimed((), opens_at, closed=True)
        if rate and not (slots := min(slots, calls_allowed(self.health.paced_until, rate, now))):
            return Claimed((), self.health.paced_until)
        claimed = self._claim_due(capacity._replace(slots=slots))
        if rate and claimed.claims:
            paced_until = after_calls(self.health.paced_until, rate, len(claimed.claims), now)
            self.health = self.health._replace(paced_until=paced_until)
            return claimed._replace(next_at=min(claimed.next_at, self.health.paced_until))
        return claimed

    def opens_at(self) -> float:
        if self.health.paused_for is None:
            return self.health.hold_until
        if self.health.paused_for == "operator":
            return math.inf
        if self.tx.execute(_ANY_SENDING, {"provider": self.provider}).first():
            return math.inf  # One probe at a time.
        return max(self.health.hold_until, self.health.probe_at)

    def _probe(self, opens_at: float) -> tuple[str, ...]:
        """The id of the message with which to try a paused provider now, if there is one.

        It is the one that has been tried least, because the others may be at fault themselves.
        """
        now = self.tx.now
        claimable = text(CLAIMABLE if self.scope.run_id is None else CLAIMABLE_IN_RUN)
        due = select(m.id).where(
            claimable, m.due_at <= NOW, m.provider == self.provider, is_readable(self.key_ids)
        )
        if opens_at > now:
            # A streak of refusals may be no outage at all, so new urgent mail does not wait.
            is_between_probes = opens_at < math.inf and self.health.hold_until <= now
            if not (is_between_probes and Blame.load(self.health.blame).streak_senders):
                return ()
            due = due.where(m.lane == "urgent", m.attempts == 0)
        first = due.where(*self.scope.conditions()).order_by(m.attempts, _RANK, m.due_at).limit(1)
        return tuple(self.tx.execute(first, {"now": now}).scalars())

    def _claim_due(self, capacity: Capacity) -> Claimed:
        now = self.tx.now
        quota, slow_quota, next_at = self.quota_left()
        slots, slow_slots, size = capacity
        starting: list[Claim] = []
        set_aside: dict[int, Event] = {}
        paused = Blame.load(self.health.blame).paused_senders
        candidates = self._candidates(slots, min(slots, slow_slots))
        for claim in candidates:
            message = claim.snapshot
            count, urgent = message.recipient_count, message.lane == "urgent"
            left = quota if urgent else slow_quota
            if not may_start(message, self.policy, now):
                set_aside[claim.seq] = _REVIEW
            elif 0 < left < count:  # Smaller messages behind it can still go.
                set_aside[claim.seq] = Postpone(
                    "over_quota", min(next_at, now + provider_health.USAGE_STEP)
                )
            elif slots and count <= left and (urgent or slow_slots > 0 < size):
                if message.sender_digest in paused and (until := self._sender_waits(message)):
                    set_aside[claim.seq] = Postpone("sender_paused", until)
                    continue
                starting.append(claim)
                slots, quota, slow_quota = slots - 1, quota - count, slow_quota - count
                slow_slots, size = slow_slots - (not urgent), size - claim.size
        if starting:
            self._start(starting)
        if set_aside:
            self._set_aside(set_aside)
            next_at = now
        elif not candidates:
            next_at = self._next_due()
        return Claimed(starting, next_at)

    def _sender_waits(self, message: MessageSnapshot) -> float | None:
        """Until when a message from a paused sender must wait. None if it is to be the probe."""
        if message.lane == "urgent" and not message.attempts:
            return None
        blame = Blame.load(self.health.blame)
        until = blame.take_probe(message.sender_digest or "", self.policy, self.tx.now)
        self.health = self.health._replace(blame=blame.dump())
        return until

    def _set_aside(self, events: dict[int, Event]) -> None:
        decided = transitions.apply(self.tx, events, lambda _: self.policy)
        waiting = {
            seq: made.after
            for seq, made in decided.items()
            if isinstance(made, Transition) and made.after.state in ("queued", "retrying")
        }
        # The state machine lets these go to their other recipients, which the next claim does.
        recipients.leave_out_suppressed(self.tx, [s for s in waiting if waiting[s].suppressed])
        # A claim sees few messages at a time, so a paused sender's backlog is cleared in bulk.
        paused = {w.sender_digest: s for s, w in waiting.items() if w.reason == "sender_paused"}
        for sender, seq in paused.items():
            if isinstance(events[seq], Postpone):
                alike = (*in_lane(waiting[seq].lane), m.due_at <= NOW, m.sender_digest == sender)
                more = snapshots.pick(self.tx, *alike, limit=_AT_ONCE, provider=self.provider)
                transitions.apply_to_all(self.tx, more, events[seq], lambda _: self.policy)
        # So is a backlog whose hours have ended.
        for hours, lane in {(w.send_between, w.lane) for w in waiting.values()}:
            if hours and stored_window(hours).opens_at(self.tx.now) > self.tx.now:
                alike = (*in_lane(lane), m.due_at <= NOW, m.send_between == hours)
                more = snapshots.pick(self.tx, *alike, limit=_AT_ONCE, provider=self.provider)
                transitions.apply_to_all(self.tx, more, _REVIEW, lambda _: self.policy)

    def quota_left(self) -> tuple[float, float, float]:
        """What is left for urgent mail and for the rest, and when there will be more."""
        if not self.policy.daily_quota:
            return math.inf, math.inf, math.inf
        used, frees_at = provider_health.quota_used(self.tx, self.provider)
        return (
            self.policy.quota_for("urgent") - used,
            self.policy.quota_for("bulk") - used,
            frees_at,
        )

    def _candidates(self, slots: int, slow_slots: int) -> list[Claim]:
        """Locks the messages that are due first."""
        key_ids, (run_id, ids), now = tuple(self.key_ids), self.scope, self.tx.now
        if ids is not None:
            by_id = _due_by_id(self.tx.dialect, key_ids)
            return self._lock(by_id, slots=slots, rows=as_given(zip(ids)))
        limits: dict[str, int] = dict.fromkeys(LANES, slow_slots)
        limits["urgent"] = slots

        def heads(due_from: Mapping[str, Place]) -> list[Claim]:
            starts: dict[str, float] = {}
            for lane in LANES:
                due_at, starts[f"{lane}_seq"] = due_from.get(lane, (0.0, 0))
                # SQLite's times come rounded.
                starts[f"{lane}_from"] = due_at - 0.001 * (self.tx.dialect == "sqlite")
            query = _due(run_id is not None, key_ids)
            return self._lock(query, slots=slots, slow_slots=slow_slots, run_id=run_id, **starts)

        bookmark = bookmarks.of(self.tx, self.provider, run_id, key_ids)
        if bookmark.holds(now):
            found = heads(bookmark.due_from)
            backlogs = _backlogs(found, limits)
            if all(lane in backlogs or not limits[lane] for lane in bookmark.due_from):
                bookmark.due_from |= backlogs
                return found
        # Once a backlog has run out, nothing may be left waiting behind its bookmark.
        with bookmark.from_the_start(now):
            found = heads({})
        bookmark.due_from = _backlogs(found, limits)
        return found

    def _lock(self, query: Executable, **parameters: object) -> list[Claim]:
        now = self.tx.now
        rows = self.tx.run(query, provider=self.provider, now=now, **parameters)
        lease_id = secrets.randbits(52)
        return [
            Claim(MessageSnapshot(*row[:CLAIM_FIELDS]), now, lease_id, *row[CLAIM_FIELDS:])
            for row in rows
        ]

    def _start(self, claims: Sequence[Claim]) -> None:
        seqs = [claim.seq for claim in claims]
        data = transitions.start(self.tx, seqs, claims[0].lease_id, self.policy)
        stored = contents.complete(self.tx, data)
        for claim in claims:
            claim.content = stored.get(claim.seq)
        if shared := {c.seq: c for c in claims if c.snapshot.recipient_count > 1}:
            for seq, addresses in recipients.left_out(self.tx, shared).items():
                shared[seq].left_out = addresses
        if self.policy.daily_quota:
            count = sum(claim.snapshot.recipient_count for claim in claims)
            provider_health.count_usage(self.tx, self.provider, self.tx.now, count)

    def _next_due(self) -> float:
        [times] = self.tx.run(_NEXT_DUE, provider=self.provider, now=self.tx.now)
        return min((time for time in times if time), default=math.inf)


def _backlogs(found: Sequence[Claim], limits: Mapping[str, int]) -> dict[str, Place]:
    """The first place in each lane that gave as many messages as were asked for."""
    places: dict[str, list[Place]] = {}
    for claim in found:
        places.setdefault(claim.snapshot.lane, []).append((claim.snapshot.due_at or 0, claim.seq))
    return {lane: min(own) for lane, own in places.items() if len(own) == limits[lane]}


def load_traceparents(tx: Transaction, claims: Sequence[Claim]) -> None:
    stored = dict(tx.run(_traceparents(tx.dialect), rows=as_given((c.seq,) for c in claims)))
    for claim in claims:
        claim.traceparent = stored.get(claim.seq)


@cache
def _traceparents(dialect: Dialect) -> Executable:
    return select(m.seq, m.traceparent).where(
        m.seq.in_(select(given_rows(dialect, seq=BigInteger)))
    )


def in_lane(lane: str, *, of_run: bool = False) -> list[Any]:
    own = (m.provider == bindparam("provider"), m.lane == literal_column(f"'{lane}'"))
    if of_run:
        return [text(CLAIMABLE_IN_RUN), m.run_id == bindparam("run_id"), *own]
    return [text(CLAIMABLE), *own]


def is_due() -> ColumnElement[bool]:
    return and_(text(CLAIMABLE), m.due_at <= NOW)


def is_readable(key_ids: Sequence[str]) -> ColumnElement[bool]:
    return or_(m.sealed_with.is_(None), *(m.sealed_with == key_id for key_id in key_ids))


def without_index(*conditions: Any) -> ColumnElement[bool]:
    """Hide conditions from the planner, which might scan the backlog and not look up the ids."""
    return case((and_(*conditions), literal_column("1"))) == literal_column("1")


@cache
def _due(of_run: bool, key_ids: tuple[str, ...]) -> Executable:
    """Select due mail with one index range for each lane, so that no other mail is read."""
    heads = (
        _CANDIDATES.where(*in_lane(lane, of_run=of_run), is_readable(key_ids))
        .where(tuple_(m.due_at, m.seq) >= _bookmark(lane), m.due_at <= NOW)
        .order_by(m.due_at, m.seq)
        .limit(bindparam("slots" if lane == "urgent" else "slow_slots"))
        for lane in LANES
    )
    return union_all(*(select(snapshots.locking(head).subquery()) for head in heads))


def _bookmark(lane: str) -> ColumnElement[Any]:
    return tuple_(
        bindparam(f"{lane}_from", type_=Double), bindparam(f"{lane}_seq", type_=BigInteger)
    )


@cache
def _due_by_id(dialect: Dialect, key_ids: tuple[str, ...]) -> Executable:
    startable = (is_due(), m.provider == bindparam("provider"), is_readable(key_ids))
    return snapshots.locking(
        _CANDIDATES.where(has_id_in(select(given_rows(dialect, id=Text))))
        .where(without_index(*startable))
        .order_by(_RANK, m.due_at)
        .limit(bindparam("slots"))
    )


_REVIEW = Review()
_AT_ONCE = 500
_RANK = case({lane: rank for rank, lane in enumerate(LANES)}, value=m.lane)
#: After the snapshot come the fields of a `Claim`, from `seq` on and in its order.
_CANDIDATES = select(
    *snapshots.FIELDS[:CLAIM_FIELDS],
    *m["seq", "id", "provider", "revision", "created_at"],
    m.sealed_with.is_not(None).label("sealed"),
    m.size,
).select_from(WITH_RUNS)
_ANY_SENDING = (
    select(m.seq).where(snapshots.in_state("sending"), m.provider == bindparam("provider")).limit(1)
)
_NEXT_DUE = select(
    *(
        # Not min(), which PostgreSQL may answer by reading all of a smaller index.
        select(m.due_at)
        .where(*in_lane(lane), m.due_at > NOW)
        .order_by(m.due_at)
        .limit(literal_column("1"))
        .scalar_subquery()
        for lane in LANES
    )
)
