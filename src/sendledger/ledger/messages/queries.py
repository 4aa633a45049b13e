"""Reading messages and their history."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, func, literal_column, or_, select

from sendledger.core.address import search_form
from sendledger.core.evidence import Status
from sendledger.core.flow_keys import BY_APPLICATION, RECEIPT_PREFIX, possible_ids
from sendledger.core.message import UNFINISHED_STATES, Channel, Lane, State
from sendledger.core.snapshot import MessageSnapshot
from sendledger.core.text import one_line
from sendledger.ledger.db.ids import has_id_in
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.messages import snapshots, tagging
from sendledger.ledger.messages.snapshots import WITH_RUNS, in_state, m
from sendledger.ledger.tables import BLOCK, attempts, observations, recipients, runs

_CHUNK = 1000
_BLOCKS_AT_ONCE = 2000
MOST_FOUND = 50


@dataclass(frozen=True, slots=True)
class Message:
    seq: int
    id: str
    key: str
    recipient: str
    subject: str
    revision: int
    origin: str | None
    reissue_of: str | None
    reissue_report: str | None
    run_id: int | None
    sealed_with: str | None
    channel: Channel
    lane: Lane
    provider: str
    created_at: float
    expires_at: float
    state: State
    reason: str | None
    detail: str | None
    due_at: float | None
    finished_at: float | None
    accepted_at: float | None
    provider_id: str | None
    delivery: Status | None
    delivery_raw: str | None
    observed_at: float | None
    poll_at: float | None
    attempts: int
    started_at: float | None
    in_doubt: bool
    tags: str | None  # This and `metadata` are JSON.
    metadata: str | None
    report: str | None
    period: str | None
    snapshot: MessageSnapshot


@dataclass(frozen=True, slots=True)
class Attempt:
    number: int
    provider: str
    started_at: float
    ended_at: float | None = None
    outcome: str | None = None  # None while the call is in flight.
    reason: str | None = None
    detail: str | None = None
    provider_id: str | None = None
    late: bool = False


@dataclass(frozen=True, slots=True)
class Observation:
    at: float
    source: str
    status: str
    raw: str | None
    happened_at: float | None
    detail: str | None


class Group(NamedTuple):
    state: State
    reason: str | None
    report: str | None
    period: str | None
    provider: str
    size: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Filter:
    """Picks among the messages that need a person."""

    states: Sequence[State] = ("dead", "unknown")
    reason: str | None = None
    report: str | None = None
    period: str | None = None
    provider: str | None = None
    address: str | None = None
    terms: Sequence[int] = ()  # Of tags and metadata.

    def conditions(self) -> list[ColumnElement[bool]]:
        equal = {
            m.reason: self.reason,
            m.provider: self.provider,
            runs.c.report: self.report,
            runs.c.period: self.period,
        }
        found = [in_state(*self.states), *(column == v for column, v in equal.items() if v)]
        found += map(tagging.has, self.terms)
        return [*found, m.seq.in_(_addressed_to(self.address))] if self.address else found


_OWN = [m[f.name] if f.name in m else runs.c[f.name] for f in fields(Message)[:-1]]
_MESSAGES = select(*_OWN, *snapshots.FIELDS).select_from(WITH_RUNS)


def _load(tx: Transaction, query: "Select[*tuple[Any, ...]]") -> list[Message]:
    found = []
    for row in tx.execute(query):
        values: list[Any] = [*row[: len(_OWN)], MessageSnapshot._make(row[len(_OWN) :])]
        found.append(Message(*values))
    return found


def by_ids(tx: Transaction, ids: Collection[str], *, lock: bool = False) -> list[Message]:
    if lock:
        snapshots.lock(tx, has_id_in(ids))
    return _load(tx, _MESSAGES.where(has_id_in(ids)).order_by(m.seq))


def everything(tx: Transaction) -> list[Message]:
    """For a test's small ledger."""
    return _load(tx, _MESSAGES.order_by(m.seq))


def by_seqs(tx: Transaction, seqs: Collection[int]) -> list[Message]:
    return _load(tx, _MESSAGES.where(m.seq.in_(seqs)).order_by(m.seq))


def matching(
    tx: Transaction, filter: Filter, limit: int | None = None, offset: int = 0
) -> list[Message]:
    found = _MESSAGES.where(*filter.conditions()).order_by(snapshots.OLDEST_FIRST)
    return _load(tx, found.limit(limit).offset(offset or None))


def groups(tx: Transaction, filter: Filter) -> list[Group]:
    """Count the matching messages for each combination of filters, the largest group first."""
    alike = (m.state, m.reason, runs.c.report, runs.c.period, m.provider)
    query = select(*alike, func.count()).select_from(WITH_RUNS).where(*filter.conditions())
    return [Group(*row) for row in tx.execute(query.group_by(*alike).order_by(func.count().desc()))]


def search(tx: Transaction, ledger_id: str, term: str) -> list[Message]:
    """Find messages by a whole id, key, provider id or present address, the newest first."""
    addressed = tx.execute(_addressed_to(one_line(term))).scalars().all()
    newest = sorted({*addressed, *identified(tx, ledger_id, {term})}, reverse=True)[:MOST_FOUND]
    return by_seqs(tx, newest)[::-1]


def identified(tx: Transaction, ledger_id: str, terms: Collection[str]) -> set[int]:
    """The `seq` of each message that has one of these as its id, key or provider id."""
    keys = {key for term in terms for key in (term, term.strip()) if key.isprintable()}
    lines = set(map(one_line, terms))
    ids = [*map(str.lower, lines), *(id for key in keys for id in possible_ids(ledger_id, key))]
    found = set(tx.execute(select(m.seq).where(has_id_in(ids))).scalars())
    return found.union(*(with_provider_id(tx, line) for line in lines))


def receipt(tx: Transaction, ledger_id: str, id: str) -> list[Message]:
    """Find a receipt by its event's id or its own, but not an application's mail with that key."""
    ids = [*possible_ids(ledger_id, RECEIPT_PREFIX + id), id]
    ours = (m.key.startswith(RECEIPT_PREFIX), ~m.fingerprint.startswith(BY_APPLICATION))
    return _load(tx, _MESSAGES.where(has_id_in(ids), *ours))


def _addressed_to(address: str) -> "Select[*tuple[Any, ...]]":
    return select(recipients.c.seq).where(recipients.c.address == search_form(address))


def unsent(tx: Transaction) -> Sequence[int]:
    """The `seq` of every message that is neither sent nor cancelled."""
    found = select(m.seq).where(in_state(*UNFINISHED_STATES, "dead", "suppressed"))
    return tx.execute(found).scalars().all()


def any_rescheduled(tx: Transaction) -> bool:
    found = select(m.seq).where(m.rescheduled_to.is_not(None)).limit(1)
    return tx.execute(found).first() is not None


def fingerprint_of(tx: Transaction, seq: int) -> str:
    return str(tx.execute(select(m.fingerprint).where(m.seq == seq)).scalar_one())


def attempts_of(tx: Transaction, found: Sequence[Message]) -> dict[int, list[Attempt]]:
    made: dict[int, list[Attempt]] = defaultdict(list)
    query = select(attempts.c.seq, *(attempts.c[f.name] for f in fields(Attempt)))
    for start in range(0, len(found), _CHUNK):
        wanted = attempts.c.seq.in_([message.seq for message in found[start : start + _CHUNK]])
        for seq, *row in tx.execute(
            query.where(wanted).order_by(attempts.c.seq, attempts.c.number)
        ):
            made[seq].append(Attempt(*row))
    for message in found:
        ended = made[message.seq]
        if message.started_at and (not ended or ended[-1].number < message.attempts):
            ended.append(Attempt(message.attempts, message.provider, message.started_at))
    return made


def observations_of(tx: Transaction, seq: int) -> list[Observation]:
    query = select(*(observations.c[f.name] for f in fields(Observation)))
    rows = tx.execute(query.where(observations.c.seq == seq).order_by(observations.c.id))
    return [Observation(*row) for row in rows]


def with_provider_id(tx: Transaction, provider_id: str) -> set[int]:
    """The `seq` of each message that has had this id from a provider.

    Those ids are random. In one index over millions, each send would rewrite a page of its own,
    which costs a quarter of the speed. So attempts are indexed in blocks, and each is searched.
    """
    blocks = range((tx.execute(select(func.max(attempts.c.seq))).scalar() or 0) // BLOCK + 1)
    observed = select(observations.c.seq).where(observations.c.provider_id == provider_id)
    found = set(tx.execute(observed).scalars())
    for start in blocks[::_BLOCKS_AT_ONCE]:
        some = blocks[start : start + _BLOCKS_AT_ONCE]
        found.update(tx.execute(_attempted(provider_id, some)).scalars())
    return found


def is_known_provider_id(
    tx: Transaction, provider_id: ColumnElement[str], since: float
) -> ColumnElement[bool]:
    """A condition that some message has this id. It may miss one that was sent before `since`."""
    blocks = tx.execute(select(_block_of(m.seq)).where(m.finished_at >= since).distinct()).scalars()
    observed = select(observations.c.seq).where(observations.c.provider_id == provider_id)
    return or_(_attempted(provider_id, blocks.all()).exists(), observed.exists())


def _attempted(provider_id: str | ColumnElement[str], blocks: Sequence[int]) -> "Select[int]":
    in_blocks = _block_of(attempts.c.seq).in_(list(blocks))
    return select(attempts.c.seq).where(in_blocks, attempts.c.provider_id == provider_id)


def _block_of(seq: ColumnElement[int]) -> ColumnElement[int]:
    return seq.op("/", return_type=seq.type)(literal_column(str(BLOCK)))
