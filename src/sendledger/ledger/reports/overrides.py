"""Address overrides: for one group of one report, an address that replaces the source's."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, select

from sendledger.ledger.db.dialects import insert
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.messages.snapshots import APPROVED
from sendledger.ledger.reports.runs import r
from sendledger.ledger.tables import overrides

o = overrides.c

# A bad export that nobody approved must not end what a person decided.
_ENDED_IN = (
    select(r.period)
    .where(r.id == o.outdated_by, r.built_at.is_not(None), APPROVED)
    .scalar_subquery()
)
HAS_ENDED = _ENDED_IN.is_not(None)


@dataclass(frozen=True, slots=True)
class Override:
    id: str
    report: str
    slot: str
    owner: str
    #: As the source has it, which may be blank. None if the ledger no longer knew it.
    old_address: str | None
    new_address: str
    after_period: str
    operator: str
    created_at: float
    #: The period of the released run whose source no longer had the old address.
    ended_in: str | None = None


def id_of(report: str, slot: str) -> str:
    return hashlib.sha256(f"{report}/{slot}".encode(errors="replace")).hexdigest()[:12]


def save(tx: Transaction, override: Override) -> None:
    names = [name for name in Override.__slots__ if name != "ended_in"]
    row: dict[str, Any] = {name: getattr(override, name) for name in names} | {"outdated_by": None}
    new = insert(tx.dialect, overrides).values(row)
    tx.execute(new.on_conflict_do_update(index_elements=[o.id], set_=row))


def remove(tx: Transaction, id: str) -> bool:
    return bool(tx.execute(overrides.delete().where(o.id == id)).rowcount)


def find(tx: Transaction, id: str) -> Override | None:
    return next(iter(_where(tx, o.id == id)), None)


def listing(tx: Transaction, report: str | None = None) -> list[Override]:
    """The newest first."""
    return _where(tx, *([o.report == report] if report else []))


def of_group(tx: Transaction, report: str, group: str) -> list[Override]:
    """`group` is spelt as in a slot."""
    found = _where(tx, o.report == report, o.slot.startswith(f"{group}/", autoescape=True))
    return [each for each in found if each.slot.rpartition("/")[0] == group]


def in_force(tx: Transaction, report: str, period: str) -> dict[str, str]:
    """The new addresses for that period, by slot.

    One that has ended still covers the periods before its end, which may yet be corrected.
    """
    found = _where(tx, o.report == report, o.after_period < period)
    return {
        each.slot: each.new_address for each in found if not each.ended_in or period < each.ended_in
    }


def note_use(tx: Transaction, report: str, run_id: int, used: Mapping[str, bool]) -> None:
    """Record, by slot, whether this run's source still had the address that is replaced."""
    tx.execute(overrides.update().where(o.outdated_by == run_id).values(outdated_by=None))
    if ids := [id_of(report, slot) for slot, was_used in used.items() if not was_used]:
        tx.execute(overrides.update().where(o.id.in_(ids), ~HAS_ENDED).values(outdated_by=run_id))


def ended_before(before: float) -> ColumnElement[bool]:
    return HAS_ENDED & o.outdated_by.in_(select(r.id).where(r.built_at < before))


def _where(tx: Transaction, *conditions: ColumnElement[bool]) -> list[Override]:
    query = select(*o[Override.__slots__[:-1]], _ENDED_IN).where(*conditions)
    return [Override(*row) for row in tx.execute(query.order_by(o.created_at.desc(), o.id))]
