"""The only code that changes the state or doubt of a message once it has been enqueued.

`apply` locks a message, asks the state machine, and writes the answer. Three transitions happen to
every message, so each also has a statement that does a whole batch without reading it first:
`release`, `start` and `accept`. Tests check those statements against the state machine.

The only messages that are ever deleted are those of a failed build, which were never released.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

from sqlalchemy import (
    BigInteger,
    Double,
    Executable,
    Text,
    and_,
    bindparam,
    case,
    false,
    func,
    literal_column,
    null,
    or_,
    select,
    text,
)

from sendledger.core.message_events import Event
from sendledger.core.policy import Policy, PolicyOf
from sendledger.core.snapshot import MessageSnapshot
from sendledger.core.state_machine import Refused, decide
from sendledger.ledger.db.dialects import Dialect, given_rows
from sendledger.ledger.db.transaction import Transaction, as_given
from sendledger.ledger.events import writing
from sendledger.ledger.messages import snapshots
from sendledger.ledger.messages.snapshots import NOW, m
from sendledger.ledger.tables import contents, messages

_BATCH = 500


class Transition(NamedTuple):
    before: MessageSnapshot
    after: MessageSnapshot


def apply(
    tx: Transaction, events: Mapping[int, Event], policy_of: PolicyOf
) -> dict[int, Transition | Refused]:
    """Let an event happen to each of these messages. Both mappings are keyed by `seq`."""
    decided: dict[int, Transition | Refused] = {}
    remaining = iter(sorted(events))  # Locks that are taken in one order cannot deadlock.
    while seqs := list(islice(remaining, _BATCH)):
        made: dict[int, Transition] = {}
        for seq, before in snapshots.lock_and_load(tx, seqs).items():
            after = decide(before, events[seq], policy_of(before.provider), tx.now)
            if isinstance(after, Refused):
                decided[seq] = after
            else:
                decided[seq] = made[seq] = Transition(before, after)
        _write(tx, made)
    return decided


def apply_to_all(tx: Transaction, seqs: Iterable[int], event: Event, policy_of: PolicyOf) -> int:
    """Let the same event happen to all these messages. Returns how many it changed."""
    decided = apply(tx, dict.fromkeys(seqs, event), policy_of).values()
    return sum(isinstance(each, Transition) and each.after != each.before for each in decided)


def _write(tx: Transaction, made: Mapping[int, Transition]) -> None:
    """Writes the columns that changed, with one statement for the rows that changed alike.

    A snapshot's derived fields have no column. They are worked out again at the next read.
    """
    rows: dict[tuple[str, ...], list[tuple[object, ...]]] = defaultdict(list)
    for seq, (before, after) in made.items():
        fields = zip(after._fields, before, after, strict=True)
        if changed := {name: new for name, old, new in fields if new != old and name in m}:
            rows[tuple(changed)].append((seq, *changed.values()))
    for columns, alike in rows.items():
        tx.execute_rows(_update(tx.dialect, columns), alike)
    moves = {seq: (old.state, new.state) for seq, (old, new) in made.items()}
    writing.messages_moved(tx, {seq: move for seq, move in moves.items() if move[0] != move[1]})
    # The send loop wipes at the end of its transaction, when it knows whether a refusal stands.
    has_secret = any(each.sealed_with and each.finished_at for _, each in made.values())
    if has_secret and tx.wipes and not tx.is_send:
        wipe_sealed(tx)


def release(tx: Transaction, seqs: Collection[int]) -> None:
    """`Release`, for held messages without `send_between` that this transaction has locked."""
    state = case((m.attempts > 0, "retrying"), else_="queued")
    held = messages.update().where(m.seq.in_(seqs))
    tx.execute(held.values(state=state, due_at=func.coalesce(m.due_at, tx.now)))


def start(
    tx: Transaction, seqs: Iterable[int], lease_id: int, policy: Policy
) -> dict[int, bytes | None]:
    """`Start`, for messages that `claims.py` has locked and put to `may_start`.

    Returns the stored content of each.
    """
    started = tx.run(
        _start(tx.dialect),
        rows=as_given(zip(seqs)),
        now=tx.now,
        new_lease=lease_id,
        until=tx.now + policy.lease,
        kind=policy.provider_type,
    )
    return dict(started)


def accept(tx: Transaction, rows: Sequence[tuple[int, float, str | None, float | None]]) -> None:
    """`Accept`. A row is a `seq`, the time of acceptance, the provider's id and the first poll."""
    if rows:
        tx.defer(_accept(tx.dialect), rows=as_given(rows), now=tx.now)
        writing.messages_accepted(tx, (row[0] for row in rows))


def renew_leases(
    tx: Transaction, leases: Sequence[tuple[int, int]], seconds: float
) -> set[tuple[int, int]]:
    """A lease is a `seq` and a `lease_id`. Returns those that had not been declared lapsed."""
    if not leases:
        return set()
    renewed = tx.execute_rows(_renew(tx.dialect), leases, until=tx.now + seconds)
    return {(seq, lease_id) for seq, lease_id in renewed}


def wipe_sealed(tx: Transaction) -> None:
    """Delete sealed content that can no longer be sent. A call in flight has its own copy."""
    tx.execute(_WIPE_SEALED, {"now": tx.now})


@cache
def _update(dialect: Dialect, columns: tuple[str, ...]) -> Executable:
    types = {name: type(m[name].type) for name in columns}
    given = given_rows(dialect, seq=BigInteger, **types).c
    return messages.update().where(m.seq == given.seq).values({n: given[n] for n in columns})


@cache
def _start(dialect: Dialect) -> Executable:
    # Spelled out, because SQLAlchemy drops the tables' names from RETURNING on SQLite.
    own = literal_column(f"{messages.name}.seq", BigInteger)
    stored = contents.alias("stored")
    data = select(stored.c.data).where(stored.c.seq == own).scalar_subquery()
    return (
        messages.update()
        .where(m.seq == given_rows(dialect, seq=BigInteger).c.seq)
        .values(
            state=literal_column("'sending'"),
            attempts=m.attempts + literal_column("1"),
            started_at=NOW,
            key_used_at=func.coalesce(m.key_used_at, NOW),
            provider_type=bindparam("kind"),
            lease_id=bindparam("new_lease"),
            lease_until=bindparam("until"),
        )
        .returning(m.seq, data)
    )


@cache
def _accept(dialect: Dialect) -> Executable:
    given = given_rows(dialect, seq=BigInteger, at=Double, provider_id=Text, poll_at=Double).c
    # Not `state <> 'sent'`, which would invite a scan of the index of unsent messages. The last
    # term is never true. Without it, PostgreSQL scans a small table for the other two.
    is_news = or_(m.accepted_at.is_(None), m.provider_id.is_(None), given.seq.is_(None))
    return (
        messages.update()
        .where(m.seq == given.seq, is_news)
        .values(
            state=literal_column("'sent'"),
            finished_at=case((m.state == literal_column("'sent'"), m.finished_at), else_=NOW),
            accepted_at=func.coalesce(m.accepted_at, given.at),
            poll_at=case(
                (and_(given.provider_id.is_not(None), m.delivery.is_(None)), given.poll_at)
            ),
            provider_id=func.coalesce(given.provider_id, m.provider_id),
            in_doubt=false(),
            **dict.fromkeys(("reason", "detail", "due_at", "lease_id", "lease_until"), null()),
        )
    )


@cache
def _renew(dialect: Dialect) -> Executable:
    given = given_rows(dialect, seq=BigInteger, lease_id=BigInteger).c
    ours = (m.seq == given.seq, m.lease_id == given.lease_id, m.lease_until.is_not(None))
    renewing = messages.update().where(*ours).values(lease_until=bindparam("until"))
    return renewing.returning(m.seq, m.lease_id)


_WIPE_SEALED = contents.delete().where(
    text("sealed"),
    # PostgreSQL may answer EXISTS by reading every message.
    select(or_(m.finished_at.is_not(None), m.expires_at <= NOW))
    .where(m.seq == contents.c.seq)
    .scalar_subquery(),
)
