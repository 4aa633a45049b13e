"""Requests for account mail with their decisions, and the digests of tokens and codes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sqlalchemy import and_, func, or_, select, text

from sendledger.core.setting_types import DAY
from sendledger.ledger.db.dialects import insert
from sendledger.ledger.db.ids import has_id_in
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.shared import counters
from sendledger.ledger.tables import (
    UNDECIDED,
    messages,
    reset_accounts,
    reset_requests,
    reset_tokens,
)

q, t, a = reset_requests.c, reset_tokens.c, reset_accounts.c

_ADD = reset_requests.insert()
_CLOSED = dict.fromkeys(("sealed_address", "sealed_details"))


@dataclass(frozen=True, slots=True)
class Request:
    id: str
    created_at: float
    method: str
    address_digest: str
    sealed_with: str | None
    sealed_address: bytes | None = field(repr=False)
    due_at: float | None
    failed_look_ups: int
    decision: str | None
    decided_at: float | None
    detail: str | None
    user_id: str | None
    attempt: int | None
    message_id: str | None
    purpose: str
    sealed_details: bytes | None = field(repr=False)
    new_address_digest: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Token:
    """A link's token, a code, or the token that a code was exchanged for."""

    digest: str = field(repr=False)
    is_code: bool
    request_id: str
    user_id: str
    address_digest: str
    sealed_address: bytes | None = field(repr=False)
    message_id: str | None
    expires_at: float
    consumed_at: float | None = None
    voided_at: float | None = None
    purpose: str = "reset"
    sealed_details: bytes | None = field(default=None, repr=False)


def scoped(purpose: str, name: str) -> str:
    """The name of a row that each purpose has for itself. A reset's is the bare name."""
    return name if purpose == "reset" else f"{purpose}\t{name}"


def _holder(purpose: str, user_id: str) -> str:
    """A token's `user_id` as it is stored.

    A reset by the first release voids every token under the account's id. An undo is kept out of
    its reach, or a thief could void the owner's undo by resetting the password.
    """
    return scoped(purpose, user_id) if purpose == "undo" else user_id


def _held_by(user_ids: Collection[str], purposes: Collection[str]) -> Any:
    holders = {_holder(purpose, user_id) for purpose in purposes for user_id in user_ids}
    return and_(t.user_id.in_(holders), t.purpose.in_(purposes))


def add_request(tx: Transaction, **row: Any) -> None:
    tx.execute(_ADD, row | {"created_at": tx.now, "due_at": tx.now})
    tx.wake_workers()


def _due(tx: Transaction, purpose: str, key_ids: Collection[str], lifetime: float) -> Any:
    """Select due requests. One that this worker cannot unseal is left until it expires."""
    ours = or_(q.sealed_with.in_(key_ids), q.created_at < tx.now - lifetime)
    return select(reset_requests).where(
        text(UNDECIDED), q.purpose == purpose, q.due_at <= tx.now, ours
    )


def any_due(tx: Transaction, purpose: str, key_ids: Collection[str], lifetime: float) -> bool:
    return tx.execute(_due(tx, purpose, key_ids, lifetime).limit(1)).first() is not None


def undecided(tx: Transaction) -> tuple[int, float | None]:
    """Return how many requests are undecided, and when the first is due."""
    total, first_due = tx.execute(
        select(func.count(), func.min(q.due_at)).where(text(UNDECIDED))
    ).one()
    return total, first_due


def take_due(
    tx: Transaction,
    purpose: str,
    key_ids: Collection[str],
    lifetime: float,
    most: int,
    patience: float,
) -> list[Request]:
    due = _due(tx, purpose, key_ids, lifetime).order_by(q.due_at).limit(most)
    taken = [Request(**row) for row in tx.execute(due.with_for_update(skip_locked=True)).mappings()]
    ids = [request.id for request in taken]
    tx.execute(reset_requests.update().where(q.id.in_(ids)).values(due_at=tx.now + patience))
    return taken


def lock_undecided(tx: Transaction, id: str) -> bool:
    undecided = select(q.id).where(q.id == id, q.decision.is_(None))
    return tx.execute(undecided.with_for_update()).first() is not None


def postpone(tx: Transaction, id: str, seconds: float, detail: str) -> None:
    later = reset_requests.update().where(q.id == id, q.decision.is_(None))
    tx.execute(
        later.values(due_at=tx.now + seconds, detail=detail, failed_look_ups=q.failed_look_ups + 1)
    )


def decide(tx: Transaction, id: str, decision: str, **facts: Any) -> None:
    """Record the decision, and erase the address that was typed."""
    erased = dict.fromkeys((*_CLOSED, "sealed_with", "due_at"))
    decided = reset_requests.update().where(q.id == id).returning(q.purpose)
    decided = decided.values(decision=decision, decided_at=tx.now, **erased, **facts)
    purpose = tx.execute(decided).scalar_one()
    if purpose != "undo":  # That is made in an application's transaction, which must not count.
        counters.count(tx, "reset_decisions", "" if purpose == "reset" else purpose, [decision])


def lock_account(tx: Transaction, user_id: str) -> None:
    """Lock the account, so that its decisions and redemptions, of every purpose, take turns."""
    row = insert(tx.dialect, reset_accounts).values(user_id=user_id)
    tx.execute(
        row.on_conflict_do_update(index_elements=["user_id"], set_={"revoked_at": a.revoked_at})
    )


def revoke_requests(tx: Transaction, user_id: str, purpose: str, before: float) -> None:
    """Requests that were made before then, and are not decided yet, will come to nothing."""
    row = insert(tx.dialect, reset_accounts).values(
        user_id=scoped(purpose, user_id), revoked_at=before
    )
    tx.execute(row.on_conflict_do_update(index_elements=["user_id"], set_={"revoked_at": before}))


def revoked_at(tx: Transaction, user_id: str, purpose: str) -> float:
    own = select(a.revoked_at).where(a.user_id == scoped(purpose, user_id))
    return tx.execute(own).scalar() or 0


def redeemed_at(tx: Transaction, user_id: str, purpose: str, since: float) -> float:
    """When a token was last redeemed, of those that the account was issued since then."""
    own = select(q.id).where(q.user_id == user_id, q.purpose == purpose, q.decided_at > since)
    used = (t.request_id.in_(own), ~t.is_code, t.consumed_at <= tx.now)
    return tx.execute(select(func.max(t.consumed_at)).where(*used)).scalar() or 0


def recent(
    tx: Transaction, user_id: str, purpose: str, since: float
) -> tuple[int, list[tuple[float, str]]]:
    """How many of the account's requests were decided since then, and each mail's time and method.

    A change to an address that is taken counts as queued, or the limits would give it away.
    """
    own = (q.user_id == user_id, q.purpose == purpose, q.decided_at > since)
    total = tx.execute(select(func.count()).where(*own)).scalar_one()
    queued = select(q.decided_at, q.method).where(*own, q.decision.in_(("queued", "address_taken")))
    return total, [(at, method) for at, method in tx.execute(queued)]


def names_address(digests: Collection[str]) -> Any:
    return or_(q.address_digest.in_(digests), q.new_address_digest.in_(digests))


def find_requests(tx: Transaction, id: str, digests: Collection[str], most: int) -> list[Request]:
    """By request id, message id or the address's digest; the newest first."""
    wanted = or_(q.id == id, q.message_id == id, names_address(digests))
    query = select(reset_requests).where(wanted).order_by(q.created_at.desc()).limit(most)
    return [Request(**row) for row in tx.execute(query).mappings()]


def add_token(tx: Transaction, token: Token) -> None:
    token = replace(token, user_id=_holder(token.purpose, token.user_id))
    tx.execute(reset_tokens.insert(), {name: getattr(token, name) for name in t.keys()})  # noqa: SIM118


def tokens_of(tx: Transaction, request_id: str) -> list[Token]:
    return _tokens(tx, t.request_id == request_id)


def open_token(tx: Transaction, purpose: str, digest: str) -> Token | None:
    wanted = (t.digest == digest, t.purpose == purpose, ~t.is_code, _is_open(tx))
    return next(iter(_tokens(tx, *wanted)), None)


def open_tokens(tx: Transaction, purpose: str, user_ids: Collection[str]) -> list[Token]:
    return _tokens(tx, _held_by(user_ids, [purpose]), _is_open(tx))


def open_codes(tx: Transaction, purpose: str, digests: Collection[str]) -> list[Token]:
    """Return the open codes for this address, as it was typed or as the account spells it."""
    typed = select(q.address_digest).where(q.id == t.request_id).scalar_subquery()
    own = or_(t.address_digest.in_(digests), typed.in_(digests))
    return _tokens(tx, t.is_code, t.purpose == purpose, _is_open(tx), own)


def consume(tx: Transaction, digest: str) -> bool:
    """Use an open token up. Returns True for exactly one caller."""
    still_open = reset_tokens.update().where(t.digest == digest, _is_open(tx))
    return bool(tx.execute(still_open.values(consumed_at=tx.now, **_CLOSED)).rowcount)


def void(
    tx: Transaction, user_ids: Collection[str], purposes: Collection[str], after: str | None = None
) -> Sequence[str | None]:
    """Void open tokens and codes, or only those of requests that followed the request `after`.

    Returns their messages' ids.
    """
    wanted: list[Any] = [_held_by(user_ids, purposes)]
    if after:
        made = select(q.created_at).where(q.id == t.request_id).scalar_subquery()
        wanted.append(made > select(q.created_at).where(q.id == after).scalar_subquery())
    return void_all(tx, *wanted)


def void_all(tx: Transaction, *conditions: Any) -> Sequence[str | None]:
    voiding = reset_tokens.update().where(_is_open(tx), *conditions)
    voided = voiding.values(voided_at=tx.now, **_CLOSED).returning(t.message_id)
    return tx.execute(voided).scalars().all()


def unfinished(tx: Transaction, ids: Sequence[str | None]) -> Sequence[int]:
    wanted = (has_id_in(ids), messages.c.finished_at.is_(None))
    return tx.execute(select(messages.c.seq).where(*wanted)).scalars().all()


def erase_expired(tx: Transaction) -> None:
    expired = reset_tokens.update().where(t.sealed_address.is_not(None), t.expires_at <= tx.now)
    tx.execute(expired.values(**_CLOSED))


def forget_idle_accounts(tx: Transaction) -> None:
    """A row is needed only as a lock, or while a request from before its revocation is open."""
    oldest = tx.execute(select(func.min(q.created_at)).where(text(UNDECIDED))).scalar()
    before = min(oldest or tx.now, tx.now - DAY)
    idle = select(a.user_id).where(func.coalesce(a.revoked_at, 0) < before).limit(5000)
    tx.execute(reset_accounts.delete().where(a.user_id.in_(idle.with_for_update(skip_locked=True))))


def _is_open(tx: Transaction) -> Any:
    unused = (t.consumed_at.is_(None), t.voided_at.is_(None))
    return and_(t.sealed_address.is_not(None), t.expires_at > tx.now, *unused)


def _tokens(tx: Transaction, *conditions: Any) -> list[Token]:
    query = select(reset_tokens).where(*conditions).order_by(t.expires_at)
    stored = [Token(**row) for row in tx.execute(query).mappings()]
    return [
        replace(each, user_id=each.user_id.removeprefix(_holder(each.purpose, "")))
        for each in stored
    ]
