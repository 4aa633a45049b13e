"""Messages that a provider is to be asked about: look-ups for the unknown, polls for the sent."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from sqlalchemy import case, func, select, text

from sendledger.core.provider_health import after_calls, calls_allowed
from sendledger.core.setting_types import Limit
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.messages import bookmarks, snapshots
from sendledger.ledger.messages.claims import Scope
from sendledger.ledger.messages.snapshots import in_state, m
from sendledger.ledger.shared import provider_health
from sendledger.ledger.tables import TO_POLL, contents, messages, providers

Kind = Literal["look_up", "poll"]

#: Status queries are started once a second, so a second of unused rate limit is carried over.
_SLACK = 1.0


@dataclass(frozen=True, slots=True)
class StatusQuery:
    seq: int
    id: str
    provider: str
    provider_id: str | None
    recipient: str
    attempts: int
    first_attempt_at: float
    sealed_with: str | None
    sms: bytes | None = field(repr=False)
    began: float


def take_due(
    tx: Transaction,
    kind: Kind,
    provider: str,
    budget: Limit,
    scope: Scope,
    *,
    most: int,
    patience: float,
) -> list[StatusQuery]:
    """Take as many due queries as the rate allows. Others skip them for `patience` seconds."""
    own = (m.provider == provider, *scope.conditions())
    seqs = _due_polls(tx, provider, own, most) if kind == "poll" else _due_look_ups(tx, own, most)
    if not seqs:
        return []
    provider_health.load(tx, provider, lock=True)
    clock, named = providers.c[f"{kind}_after"], providers.c.name == provider
    paced_until = tx.execute(select(clock).where(named)).scalar_one()
    if not (seqs := seqs[: calls_allowed(paced_until, budget, tx.now, _SLACK)]):
        return []
    paced_until = after_calls(paced_until, budget, len(seqs), tx.now, _SLACK)
    tx.execute(providers.update().where(named).values({clock: paced_until}))
    taken, until = messages.update().where(m.seq.in_(seqs)), tx.now + patience
    tx.execute(taken.values(poll_at=until) if kind == "poll" else taken.values(due_at=until))
    return load(tx, seqs)


def _due_look_ups(tx: Transaction, own: Sequence[Any], most: int) -> Sequence[int]:
    due = select(m.seq).where(in_state("unknown"), m.due_at <= tx.now, *own)
    # After a restore thousands are due, and a password reset must not wait behind them.
    first = due.order_by(m.lane != "urgent", m.due_at).limit(most)
    return tx.execute(snapshots.locking(first)).scalars().all()


def _due_polls(tx: Transaction, provider: str, own: Sequence[Any], most: int) -> Sequence[int]:
    due = select(m.poll_at, m.seq).where(text(TO_POLL), m.poll_at <= tx.now, *own)
    first = snapshots.locking(due.order_by(m.poll_at).limit(most))
    bookmark = bookmarks.of(tx, "polls", provider)
    if tx.dialect == "postgresql" and bookmark.holds(tx.now):
        found = tx.execute(first.where(m.poll_at >= bookmark.due_from["polls"][0])).all()
    else:
        with bookmark.from_the_start(tx.now):
            found = tx.execute(first).all()
    bookmark.due_from["polls"] = (found[0].poll_at, found[0].seq) if found else (tx.now, 0)
    return [seq for _, seq in found]


def throttle(tx: Transaction, kind: Kind, provider: str, seconds: float) -> None:
    clock, until = providers.c[f"{kind}_after"], tx.now + seconds
    later = providers.update().where(providers.c.name == provider, clock < until)
    tx.execute(later.values({clock: until}))


def load(tx: Transaction, seqs: Collection[int]) -> list[StatusQuery]:
    data = select(contents.c.data).where(contents.c.seq == m.seq).scalar_subquery()
    query = select(
        *m["seq", "id", "provider", "provider_id", "recipient", "attempts"],
        func.coalesce(m.key_used_at, m.created_at).label("first_attempt_at"),
        m.sealed_with,
        case((m.channel == "sms", data)).label("sms"),
    )
    rows = tx.execute(query.where(m.seq.in_(seqs))).mappings()
    return [StatusQuery(**row, began=tx.now) for row in rows]
