"""How many messages are where, and what the unfinished ones wait for."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import func, select, text

from sendledger.core.message import STATES, UNFINISHED_STATES, State
from sendledger.ledger import tallies
from sendledger.ledger.claims import Scope
from sendledger.ledger.steps import IS_UNSENT, in_state, m
from sendledger.ledger.tables import UNSENT, recipients
from sendledger.ledger.transaction import Transaction


class Backlog(NamedTuple):
    """Unfinished messages that are alike in what holds them up."""

    state: State
    provider: str
    lane: str
    sealed_with: str | None
    total: int
    first_due: float | None


def by_state(tx: Transaction, scope: Scope) -> dict[State, int]:
    query = select(m.state, func.count()).where(*scope.conditions()).group_by(m.state)
    if scope != Scope():
        return dict.fromkeys(STATES, 0) | dict(tx.execute(query).all())
    unsent = dict(tx.execute(query.where(text(UNSENT))).all())
    return dict.fromkeys(STATES, 0) | unsent | {"sent": tallies.sent(tx).total()}


def by_run(tx: Transaction, run_ids: Collection[int]) -> dict[int, dict[State, int]]:
    """For a list of runs: the cost does not grow with how many each has sent."""
    sent = tallies.sent(tx, "run_id")
    found: dict[int, dict[State, int]] = {
        id: dict.fromkeys(STATES, 0) | {"sent": sent[id,]} for id in run_ids
    }
    query = select(m.run_id, m.state, func.count()).where(IS_UNSENT, m.run_id.in_(run_ids))
    for id, state, total in tx.execute(query.group_by(m.state, m.run_id)):
        found[id][state] = total
    return found


def retried(tx: Transaction, scope: Scope) -> int:
    query = select(func.count()).where(m.attempts > 1, *scope.conditions())
    return int(tx.execute(query).scalar_one())


def partly_refused(tx: Transaction, scope: Scope) -> int:
    """Sent messages of which some recipient was turned down."""
    refused = select(recipients.c.seq).where(recipients.c.refusal.is_not(None))
    query = select(func.count()).where(m.seq.in_(refused), *scope.conditions())
    return int(tx.execute(query).scalar_one())


def backlog(tx: Transaction, scope: Scope) -> list[Backlog]:
    alike = (m.state, m.provider, m.lane, m.sealed_with)
    unfinished = in_state(*UNFINISHED_STATES)
    query = select(*alike, func.count(), func.min(m.due_at)).where(unfinished, *scope.conditions())
    return [Backlog(*row) for row in tx.execute(query.group_by(*alike))]
