"""The audit log: who did what, and when. It is written in the transaction of the change."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Protocol

from sqlalchemy import select

from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.tables import actions


@dataclass(frozen=True, slots=True)
class Action:
    at: float
    operator: str
    action: str
    target: str
    detail: str | None


class Identified(Protocol):
    """A message, as far as the audit log needs to know it."""

    @property
    def id(self) -> str: ...

    @property
    def seq(self) -> int: ...


def note(
    tx: Transaction, operator: str, action: str, target: str, detail: str | None = None
) -> None:
    row = {"at": tx.now, "operator": operator, "action": action, "target": target}
    tx.execute(actions.insert(), row | {"detail": detail})


def note_each(
    tx: Transaction,
    operator: str,
    action: str,
    found: Sequence[Identified],
    detail: str | None = None,
) -> None:
    row = {"at": tx.now, "operator": operator, "action": action, "detail": detail}
    if found:
        tx.execute(actions.insert(), [row | {"target": each.id, "seq": each.seq} for each in found])


def recent(
    tx: Transaction, seq: int | None = None, limit: int = 200, offset: int = 0
) -> list[Action]:
    query = select(*(actions.c[f.name] for f in fields(Action))).order_by(actions.c.id.desc())
    query = query if seq is None else query.where(actions.c.seq == seq)
    return [Action(*row) for row in tx.execute(query.limit(limit).offset(offset or None))]


def on_target(tx: Transaction, target: str) -> list[Action]:
    """The oldest first."""
    query = select(*(actions.c[f.name] for f in fields(Action))).order_by(actions.c.id)
    found = query.where(actions.c.seq.is_(None), actions.c.target == target)
    return [Action(*row) for row in tx.execute(found)]
