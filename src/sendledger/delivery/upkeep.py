"""The duties that keep the ledger's lists true while nothing is being sent."""

from sendledger.delivery.duties import Duty
from sendledger.delivery.parts import Parts
from sendledger.ledger import provider_health, steps, sweeps, tallies
from sendledger.ledger.transaction import Transaction

HEARTBEAT = 5


def duties(parts: Parts, *, announce: bool) -> list[Duty]:
    """`announce` is for a worker that takes any mail, so that others can tell that one is alive."""
    return [
        Duty.blocking("sweep", 1, lambda: sweep(parts)),
        Duty.blocking("tally", 30, lambda: tally(parts)),
        *([Duty.blocking("heartbeat", HEARTBEAT, lambda: _heartbeat(parts))] if announce else []),
    ]


def is_served(tx: Transaction) -> bool:
    """Whether any worker is alive."""
    return max(provider_health.last_served(tx).values(), default=0) > tx.now - 3 * HEARTBEAT


def sweep(parts: Parts) -> int:
    with parts.database.write() as tx:
        moved = sweeps.follow_runs(tx, parts.policy_of) or sweeps.expire(tx, parts.policy_of)
        steps.wipe_sealed(tx)
    parts.database.breathe()
    return moved


def tally(parts: Parts) -> bool:
    with parts.database.write() as tx:
        more = tallies.add_up(tx, margin=parts.commit_margin)
    parts.database.breathe()
    return more


def sweep_all(parts: Parts) -> None:
    while sweep(parts):
        pass


def _heartbeat(parts: Parts) -> None:
    with parts.database.write() as tx:
        provider_health.mark_served(tx, parts.providers)
