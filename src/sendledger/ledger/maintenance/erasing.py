"""Finding and removing what belongs to one address. Keys stay."""

import json
from collections.abc import Collection, Sequence

from sqlalchemy import func, or_, select, text, union

from sendledger.core.labels import Label
from sendledger.ledger import tables
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.maintenance import pruning
from sendledger.ledger.maintenance.redaction import Mention
from sendledger.ledger.messages import contents, labelling, outbox
from sendledger.ledger.messages.snapshots import OLDEST_FIRST, m
from sendledger.ledger.resets import names_address
from sendledger.ledger.tables import attempts, observations, plans, recipients, runs, suppressions

q, t, o = tables.reset_requests.c, tables.reset_tokens.c, tables.outbox.c


def message_ids(tx: Transaction, address: str) -> Sequence[str]:
    own = select(recipients.c.seq).where(recipients.c.address == address)
    return tx.execute(select(m.id).where(m.seq.in_(own)).order_by(OLDEST_FIRST)).scalars().all()


def reset_requests(
    tx: Transaction, address: str, digests: Collection[str]
) -> dict[str, str | None]:
    """Map each request that named this address, or was answered to it, to its message's id."""
    own = select(recipients.c.seq).where(recipients.c.address == address)
    ids = union(
        select(q.id).where(names_address(digests)),
        select(t.request_id).where(t.address_digest.in_(digests)),
        select(q.id).where(q.message_id.in_(select(m.id).where(m.seq.in_(own)))),
    )
    return dict(tx.execute(select(q.id, q.message_id).where(q.id.in_(ids))).all())


def remove_undecided_requests(tx: Transaction, digests: Collection[str]) -> None:
    undecided = (names_address(digests), q.decision.is_(None))
    tx.execute(tables.reset_requests.delete().where(*undecided))


def shared(tx: Transaction, seqs: Sequence[int]) -> Sequence[str]:
    query = select(m.id).where(m.seq.in_(seqs), m.recipient_count > 1)
    return tx.execute(query).scalars().all()


def strip(tx: Transaction, seqs: Sequence[int], address: str) -> None:
    """Remove the content and the address. What happened, and the other recipients, are kept."""
    contents.remove(tx, seqs)
    pruning.remove_description(tx, seqs)
    for table in (attempts, observations):
        tx.execute(table.update().where(table.c.seq.in_(seqs)).values(detail=None))
    alone = tables.messages.update().where(m.seq.in_(seqs), m.recipient_count <= 1)
    only = tx.execute(alone.values(recipient=pruning.REMOVED).returning(m.seq)).scalars().all()
    r = recipients.c
    pruning.remove_recipients(tx, r.seq.in_(seqs), or_(r.address == address, r.seq.in_(only)))
    # The other recipients' labels may have this person's name, so they keep their addresses only.
    had = labelling.of(tx, seqs)
    labelling.remove(tx, seqs)
    others = select(r.seq, r.address).where(r.seq.in_(seqs), r.address != pruning.REMOVED)
    reports = {seq: labels[0].report for seq, labels in had.items()}
    labelling.add(
        tx, [(seq, Label(to, report=reports.get(seq, ""))) for seq, to in tx.execute(others)]
    )


def outbox_rows(tx: Transaction, mention: Mention) -> list[int]:
    """Return the ids of the waiting outbox rows that are addressed to it."""
    query = select(o.id, o.recipient, o.options).where(
        text(tables.UNTAKEN), mention.may_be_in(o.recipient, o.options)
    )
    return [id for id, to, more in tx.execute(query) if mention.is_in(to) or _copies(more, mention)]


def empty_outbox_rows(tx: Transaction, ids: Sequence[int]) -> None:
    """Empty the rows. A worker still takes them, and lists each key as mail with no address."""
    emptied = outbox.EMPTIED | {"subject": pruning.REMOVED}
    tx.execute(tables.outbox.update().where(o.id.in_(ids), text(tables.UNTAKEN)).values(emptied))


def strip_suppressions(tx: Transaction, address: str) -> None:
    tx.execute(suppressions.update().where(suppressions.c.address == address).values(detail=None))


def remove_cancelled_plans(tx: Transaction) -> None:
    cancelled = select(runs.c.id).where(runs.c.cancelled_at.is_not(None))
    tx.execute(plans.delete().where(plans.c.run_id.in_(cancelled)))


def plans_in_use(tx: Transaction) -> int:
    query = select(func.count()).select_from(plans.join(runs)).where(runs.c.cancelled_at.is_(None))
    return int(tx.execute(query).scalar_one())


def _copies(options: str | None, mention: Mention) -> bool:
    try:
        given = json.loads(options or "{}")
        return any(mention.is_in(given.get(name)) for name in ("to", "cc", "bcc"))
    except (ValueError, AttributeError, RecursionError):  # It could never be sent anyway.
        return mention.is_in(options)
