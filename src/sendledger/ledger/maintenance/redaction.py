"""Finding an address inside free text, such as a provider's reply, and taking it out."""

import re
from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, Table, or_, select

from sendledger.ledger import tables
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.maintenance.pruning import REMOVED

_WINDOW = 10_000

FREE_TEXT: dict[Table, tuple[str, ...]] = {
    tables.messages: ("recipient", "subject", "origin", "detail", "delivery_raw"),
    tables.recipients: ("refusal",),
    tables.attempts: ("detail",),
    tables.observations: ("raw", "detail"),
    tables.early_events: ("event",),
    tables.actions: ("target", "detail"),
    tables.suppressions: ("detail",),
    tables.providers: ("detail", "blame"),
    tables.inboxes: ("problem",),
    tables.reset_requests: ("detail",),
    tables.runs: ("accounting", "warning", "error", "hold", "rebuild_error"),
    tables.summaries: ("text", "reason"),
    tables.uploads: ("name",),
    tables.acknowledgements: ("note",),
    tables.overrides: ("owner", "old_address", "new_address"),
    tables.events: ("recipient", "address", "detail"),
    tables.event_failures: ("problem",),
}
#: Rows that are wholly about the person whom they name.
_DELETED = (tables.early_events, tables.summaries, tables.overrides)


class Mention:
    """An address in any of its spellings, but not as a part of somebody else's."""

    def __init__(self, spellings: Collection[str]) -> None:
        self.spellings = spellings
        either = "|".join(map(re.escape, spellings))
        self.pattern = re.compile(rf"(?<![\w.+-])(?<!\w')(?:{either})(?![\w-]|\.\w)", re.IGNORECASE)

    def may_be_in(self, *columns: ColumnElement[Any]) -> ColumnElement[bool]:
        return or_(*(c.icontains(s, autoescape=True) for c in columns for s in self.spellings))

    def is_in(self, text: object) -> bool:
        return bool(self.pattern.search(str(text or "")))


def redact(
    tx: Transaction, table: Table, mention: Mention, after: object, *, change: bool
) -> tuple[int, object]:
    """Redact one stretch of a table. Returns how many rows had the address, and where it ended."""
    key, columns = list(table.primary_key), [table.c[name] for name in FREE_TEXT[table]]
    stretch = [] if after is None else [key[0] > after]
    last = select(key[0]).where(*stretch).order_by(key[0]).offset(_WINDOW).limit(1)
    if (end := tx.execute(last).scalar()) is not None:
        stretch.append(key[0] <= end)
    query = select(*key, *columns).where(*stretch, mention.may_be_in(*columns))
    found = 0
    for row in tx.execute(query.with_for_update() if change else query).mappings().all():
        clean = {
            c.name: mention.pattern.sub(REMOVED, row[c]) for c in columns if mention.is_in(row[c])
        }
        found += bool(clean)
        if clean and change:
            if table is tables.events and row["detail"]:  # As with the message's own attempts.
                clean["detail"] = REMOVED
            statement = table.delete() if table in _DELETED else table.update().values(clean)
            tx.execute(statement.where(*(column == row[column] for column in key)))
    return found, end
