"""Finding the waiting messages that no claim would reach soon. Each call does one short batch.

They may have expired, belong to a run that has changed, or wait for a provider that is down. A
claim checks a message again before sending it, so a late sweep sends nothing wrong.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, and_, or_, select, text

from sendledger.core.message import WAITING_STATES, Channel, Lane
from sendledger.core.message_events import Release, Review
from sendledger.core.policy import PolicyOf
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.messages import snapshots, transitions
from sendledger.ledger.messages.claims import Scope, in_lane, is_readable
from sendledger.ledger.messages.snapshots import RELEASED, SUPERSEDED, in_state, m
from sendledger.ledger.tables import CLAIMABLE, WAITING, runs

BATCH = 500
_REROUTE_BATCH = 200


def expire(tx: Transaction, policy_of: PolicyOf) -> int:
    if moved := _review(tx, policy_of, text(WAITING), m.expires_at <= tx.now):
        return moved
    superseded = (
        runs.c.open_until > tx.now,
        runs.c.superseded_at.is_not(None),
        _has(*WAITING_STATES),
    )
    return sum(
        _review(tx, policy_of, in_state(*WAITING_STATES), m.run_id == run_id, SUPERSEDED)
        for run_id in tx.execute(select(runs.c.id).where(*superseded)).scalars().all()
    )


def follow_runs(tx: Transaction, policy_of: PolicyOf) -> int:
    """Bring messages into line with their runs: release, hold or cancel them."""
    cancelled = runs.c.cancelled_at.is_not(None)
    out_of_line = select(runs.c.id, RELEASED, cancelled).where(
        runs.c.open_until > tx.now,
        or_(
            and_(or_(RELEASED, cancelled), _has("held")),
            and_(~RELEASED, _has("queued", "retrying")),
        ),
    )
    for run_id, is_released, is_cancelled in tx.execute(out_of_line).all():
        states = ("queued", "retrying", *(["held"] if is_cancelled else []))
        moved = (
            _release(tx, run_id, policy_of)
            if is_released
            else _review(tx, policy_of, in_state(*states), m.run_id == run_id)
        )
        if moved:
            return moved
    return 0


def _review(tx: Transaction, policy_of: PolicyOf, *conditions: Any) -> int:
    seqs = snapshots.pick(tx, *conditions, limit=BATCH)
    return transitions.apply_to_all(tx, seqs, Review(), policy_of)


def _release(tx: Transaction, run_id: int, policy_of: PolicyOf) -> int:
    seqs = snapshots.pick(tx, in_state("held"), m.run_id == run_id, limit=BATCH)
    with_hours = select(m.seq).where(m.seq.in_(seqs), m.send_between.is_not(None))
    if timed := set(tx.execute(with_hours).scalars()):
        transitions.apply_to_all(tx, timed, Release(), policy_of)
    transitions.release(tx, [seq for seq in seqs if seq not in timed])
    tx.wake_workers()
    return len(seqs)


def _has(*states: str) -> ColumnElement[bool]:
    """Not EXISTS, which PostgreSQL may answer by reading all unsent mail."""
    own = select(m.seq).where(in_state(*states), m.run_id == runs.c.id)
    return own.limit(1).scalar_subquery().is_not(None)


class Movable(NamedTuple):
    seq: int
    id: str
    channel: Channel
    lane: Lane
    sealed_with: str | None
    named_provider: str | None


def waiting_providers(tx: Transaction) -> list[str]:
    """The providers that have claimable mail, at one index probe each."""
    names, first = [""], select(m.provider).where(text(CLAIMABLE)).order_by(m.provider).limit(1)
    while name := tx.execute(first.where(m.provider > names[-1])).scalar():
        names.append(name)
    return names[1:]


def is_urgent_mail_due(
    tx: Transaction, provider: str, key_ids: Sequence[str], scope: Scope
) -> bool:
    """Redriven mail does not count, since it may need the same store as the mail that asks."""
    due = (*in_lane("urgent"), m.due_at <= tx.now, m.redriven_at.is_(None), is_readable(key_ids))
    first = select(m.seq).where(*due, *scope.conditions()).limit(1)
    return bool(tx.execute(first, {"provider": provider}).first())


def waiting_for(tx: Transaction, provider: str) -> list[str]:
    """The ids of the provider's messages that wait for an attempt, or for their doubt to end."""
    query = select(m.id).where(in_state(*WAITING_STATES, "unknown"), m.provider == provider)
    return list(tx.execute(query).scalars())


def movable(
    tx: Transaction,
    provider: str,
    lane: Lane,
    skip: Collection[int],
    *,
    unreached_only: bool,
    naming: Collection[str] | None = None,
) -> list[Movable]:
    """Lock messages for another provider: only those that this one certainly did not take.

    With `naming`, they must have named one of those providers, or none.
    """
    waiting = (
        (in_state("retrying"), m.reason.in_(("unreachable", "sender_paused")))
        if unreached_only
        else (text(CLAIMABLE),)
    )
    query = select(*m[Movable._fields]).where(
        *waiting, m.provider == provider, m.lane == lane, ~m.in_doubt, m.seq.not_in(skip)
    )
    if naming is not None:
        query = query.where(m.named_provider.in_(["", *naming]))
    return [Movable(*row) for row in tx.execute(snapshots.locking(query.limit(_REROUTE_BATCH)))]
