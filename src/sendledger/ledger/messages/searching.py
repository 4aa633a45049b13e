"""Finding the newest messages that match a search. Each function returns their `seq`, newest first.

Conditions on other tables are scalar subqueries, which leaves neither planner a choice of order.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import ColumnElement, Select, Table, and_, bindparam, false, func, or_, select, true

from sendledger.core.message import State
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.messages import labelling, tagging
from sendledger.ledger.messages.snapshots import in_state, m
from sendledger.ledger.tables import (
    SEARCH_BLOCK,
    labels,
    message_labels,
    messages,
    new_labels,
    recipients,
    runs,
    search_blocks,
)

#: How many of the newest messages are tried one by one, before the labels are searched.
RECENT = 4000
_CHUNK, _FEW_LABELS = 500, 10
_END = 2**62

link = message_labels.c
Condition = ColumnElement[bool]
#: Makes a condition on `labels` or `new_labels`.
Matcher = Callable[[Table], Condition]


@dataclass(frozen=True, slots=True, kw_only=True)
class Narrowing:
    report: str | None = None
    since: float | None = None
    until: float | None = None
    states: Sequence[State] = ()
    terms: Sequence[int] = ()  # Of tags and metadata. A message must have them all.
    before: int | None = None  # The `seq` at which the previous page ended.


def exactly(
    tx: Transaction,
    seqs: Collection[int],
    addresses: Collection[str],
    group: str,
    within: Narrowing,
    limit: int,
) -> list[int]:
    """Among `seqs`, mail that is or was to one of these addresses, and this group's reports."""

    def matches(table: Table) -> Condition:
        return or_(table.c.address.in_(addresses), table.c.group_key == group if group else false())

    found = _new(tx, matches, within, limit)
    term, is_rare = tagging.rarest(tx, within.terms)
    if is_rare:
        found += _by_term(tx, term, matches, within, _range(tx, within), limit)
    else:
        found += _by_label(tx, matches, within, _range(tx, within), limit)
    # The recipients cover mail without labels, which an older version enqueued. They are not
    # indexed in order, so once the rest has been labelled, only so many are read.
    addressed = select(recipients.c.seq).where(recipients.c.address.in_(addresses))
    addressed = addressed.limit(2**31 - 1 if labelling.unlabelled_to(tx) else RECENT)
    for some in (addressed, select(m.seq).where(m.seq.in_(seqs))):
        seq = some.subquery().c.seq
        query = select(seq).where(seq < (within.before or _END)).distinct()
        found += _newest(tx, query.where(_passes(seq, within, report=True)), limit)
    return sorted(set(found), reverse=True)[:limit]


def partly(
    tx: Transaction, readings: Sequence[Sequence[str]], within: Narrowing, limit: int
) -> list[int]:
    """Mail with a label that contains all the words of one reading. With none, all mail."""

    def matches(table: Table) -> Condition:
        each = (
            and_(*(table.c.words.contains(word, autoescape=True) for word in words))
            for words in readings
        )
        return or_(*each) if readings else true()

    # The new labels come first, so that one which is indexed meanwhile is not missed.
    found = _new(tx, matches, within, limit)
    span = _range(tx, within)
    is_unsent = within.states and "sent" not in within.states
    term, is_rare = tagging.rarest(tx, within.terms)
    if is_rare or (within.terms and not (readings or is_unsent)):
        found += _by_term(tx, term, matches, within, span, limit)
    elif is_unsent:
        found += _unsent(tx, matches, within, span, limit)
    else:
        # A common word fills the page from recent mail, however many labels have it.
        page = _among(tx, _in(link.seq, span[-RECENT:]), matches, within, limit)
        is_all = len(page) == limit or len(span) <= RECENT
        found += page if is_all else _by_label(tx, matches, within, span, limit)
    return sorted(set(found), reverse=True)[:limit]


def _new(tx: Transaction, matches: Matcher, within: Narrowing, limit: int) -> list[int]:
    seq = new_labels.c.seq
    query = select(seq).where(seq < (within.before or _END), _of(new_labels, matches, within))
    return _newest(tx, query.where(_passes(seq, within)).distinct(), limit)


def _among(
    tx: Transaction, some: Condition, matches: Matcher, within: Narrowing, limit: int
) -> list[int]:
    """Try these messages one by one, from the newest, and stop when the page is full."""
    query = select(link.seq).where(some, _has_label(matches, within), _passes(link.seq, within))
    return _newest(tx, query.distinct(), limit)


def _has_label(matches: Matcher, within: Narrowing) -> Condition:
    return _any(select(1).where(labels.c.id == link.label_id, _of(labels, matches, within)))


def _unsent(
    tx: Transaction, matches: Matcher, within: Narrowing, span: range, limit: int
) -> list[int]:
    """Unsent messages are few and have an index, so each is tried, unless fewer labels match."""
    seq = m.seq + 0  # Hides the primary key, by which every message would be read.
    unsent = select(seq).where(in_state(*within.states), _in(seq, span))
    seqs = sorted(tx.execute(unsent).scalars(), reverse=True)
    found: list[int] = []
    for start in range(0, len(seqs), _CHUNK):
        if start == _CHUNK:
            some = select(labels.c.id).where(_of(labels, matches, within)).limit(_FEW_LABELS + 1)
            if len(ids := tx.execute(some).scalars().all()) <= _FEW_LABELS:
                return _by_label(tx, lambda table: table.c.id.in_(ids), within, span, limit)
        chunk = link.seq.in_(seqs[start : start + _CHUNK])
        found += _among(tx, chunk, matches, replace(within, states=()), limit)
        if len(found) >= limit:
            break
    return found


def _by_term(
    tx: Transaction, term: int, matches: Matcher, within: Narrowing, span: range, limit: int
) -> list[int]:
    """Try the messages that have this tag or field, from the newest."""
    seq = tagging.t.seq
    labelled = select(1).where(link.seq == seq, _has_label(matches, within))
    query = select(seq).where(tagging.t.term == term, _in(seq, span), _any(labelled))
    return _newest(tx, query.where(_passes(seq, within)), limit)


def _by_label(
    tx: Transaction, matches: Matcher, within: Narrowing, span: range, limit: int
) -> list[int]:
    """Only the labels whose own newest message is among the newest can be on the page.

    So the time grows with the number of labels, and not with how much mail each has.
    """
    own = select(link.seq).where(link.label_id == labels.c.id, _in(link.seq, span))
    own = own.where(_passes(link.seq, within)).order_by(link.seq.desc()).limit(1)
    chosen = select(labels.c.id, own.scalar_subquery()).where(_of(labels, matches, within))
    newest = [(seq, id) for id, seq in tx.execute(chosen) if seq is not None]
    if not newest:
        return []
    heads = sorted({seq for seq, _ in newest}, reverse=True)[:limit]
    if len(heads) == limit:
        span = range(heads[-1], span.stop)
    mail = select(link.seq).where(
        link.label_id == bindparam("label"), link.seq.between(bindparam("low"), bindparam("high"))
    )
    mail = mail.where(_passes(link.seq, within)).order_by(link.seq.desc()).limit(limit)
    found: set[int] = set()
    for head, id in sorted(newest, reverse=True):
        if head < span.start:
            break
        found.update(tx.execute(mail, {"label": id, "low": span.start, "high": head}).scalars())
        if len(best := sorted({*found, *heads}, reverse=True)) >= limit:
            span = range(best[limit - 1], span.stop)
    return sorted(found, reverse=True)[:limit]


def _range(tx: Transaction, within: Narrowing) -> range:
    """The values of `seq` that an indexed message can have if it is to pass."""
    b = search_blocks.c
    query = select(func.min(b.block), func.max(b.block)).where(
        b.report == within.report if within.report else true(),
        b.last_at >= within.since if within.since else true(),
        b.first_at < within.until if within.until else true(),
    )
    first, last = tx.execute(query).one()
    if first is None:
        return range(0)
    return range(first * SEARCH_BLOCK, min((last + 1) * SEARCH_BLOCK, within.before or _END))


def _in(seq: ColumnElement[int], span: range) -> Condition:
    return and_(seq >= span.start, seq < span.stop)


def _of(table: Table, matches: Matcher, within: Narrowing) -> Condition:
    return and_(table.c.report == within.report if within.report else true(), matches(table))


def _passes(seq: ColumnElement[int], within: Narrowing, *, report: bool = False) -> Condition:
    """A label names its report, so the message is asked for that only with `report`."""
    own = messages.alias("own").c
    conditions = _dated(own, within)
    if within.states:  # Joining an empty text hides the index of unsent messages.
        conditions.append((own.state + "").in_(within.states))
    if report and within.report:
        of_run = select(runs.c.report).where(runs.c.id == own.run_id).scalar_subquery()
        conditions.append(func.coalesce(of_run, own.reissue_report) == within.report)
    passes = _any(select(1).where(own.seq == seq, *conditions)) if conditions else true()
    return and_(*(tagging.has(term, seq) for term in within.terms), passes)


def _dated(message: Any, within: Narrowing) -> list[Condition]:
    since = [message.created_at >= within.since] if within.since else []
    return [*since, message.created_at < within.until] if within.until else since


def _any(query: "Select[*tuple[Any, ...]]") -> Condition:
    return query.limit(1).scalar_subquery().is_not(None)


def _newest(tx: Transaction, query: "Select[*tuple[Any, ...]]", limit: int) -> list[int]:
    return list(tx.execute(query.order_by(query.selected_columns[0].desc()).limit(limit)).scalars())
