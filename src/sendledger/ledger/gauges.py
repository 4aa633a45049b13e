"""The figures that monitoring needs about messages. No query reads an old sent one."""

from collections import Counter
from typing import NamedTuple

from sqlalchemy import case, func, or_, select

from sendledger.core.evidence import FINAL_STATUSES
from sendledger.core.message import LANES
from sendledger.ledger import tallies
from sendledger.ledger.steps import IS_UNSENT, WITH_RUNS, in_state, m
from sendledger.ledger.tables import runs
from sendledger.ledger.transaction import Transaction

#: The `origin` of alert mail, which is left out of every age so that it raises no alert itself.
ALERT = "alert"
_NO_ALERT = m.origin.is_distinct_from(ALERT)


class Waiting(NamedTuple):
    total: int = 0
    age: float = 0  # Of the oldest.


def census(tx: Transaction) -> Counter[tuple[str, str, int]]:
    """Messages by state, lane and number of attempts."""
    alike = (m.state, m.lane, m.attempts)
    unsent = select(*alike, func.count()).where(IS_UNSENT)
    found = Counter({(s, lane, n): t for s, lane, n, t in tx.execute(unsent.group_by(*alike))})
    for (lane, attempts), total in tallies.sent(tx, "lane", "attempts").items():
        found["sent", lane, attempts] = total
    return found


def queue_ages(tx: Transaction) -> dict[str, float]:
    """For each lane, how long its oldest due message has been free to go."""
    released = func.coalesce(runs.c.approved_at, 0), func.coalesce(runs.c.built_at, 0)
    query = (
        select(m.lane, func.min(m.due_at), *map(func.max, released))
        .select_from(WITH_RUNS)
        .where(in_state("queued", "retrying"), _NO_ALERT)
        .group_by(m.lane, m.run_id)
    )
    ages: dict[str, float] = dict.fromkeys(LANES, 0.0)
    for lane, *times in tx.execute(query):
        ages[lane] = max(ages[lane], tx.now - max(time or 0 for time in times))
    return ages


def unknown(tx: Transaction) -> Waiting:
    since = func.min(func.coalesce(m.started_at, m.created_at))
    total, at = tx.execute(select(func.count(), since).where(in_state("unknown"), _NO_ALERT)).one()
    return Waiting(total, max(tx.now - at, 0)) if total else Waiting()


def awaiting_status(tx: Transaction, window: float) -> dict[str, Waiting]:
    """By provider, of what was sent within the window.

    A status is expected only of a provider that is being polled, or that gave one in the window.
    """
    undecided = or_(m.delivery.is_(None), m.delivery.not_in(FINAL_STATUSES))
    since = case((undecided & m.provider_id.is_not(None), m.finished_at))
    query = (
        select(m.provider, func.count(since), func.min(since))
        .where(m.finished_at.between(tx.now - window, tx.now), m.state == "sent", _NO_ALERT)
        .group_by(m.provider)
        .having(func.count(m.delivery) + func.count(m.poll_at) > 0)
    )
    return {name: Waiting(total, tx.now - at) for name, total, at in tx.execute(query) if total}
