"""Sparing a busy send loop the index entries that it has stepped over before.

PostgreSQL keeps the entries of mail that has gone until a vacuum, which any open transaction holds
up. Mail that is sealed with another key stays in the way on both databases. Commits arrive out of
order, so a bookmark only ever changes which mail of a backlog goes first, and not for long.
"""

import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from sendledger.ledger.db.transaction import Transaction

#: A search from the start is repeated after this many times as long as it took.
PATIENCE = 50
LONGEST = 30

#: A due time and a `seq`. A whole batch may have one due time.
Place = tuple[float, int]


@dataclass(slots=True)
class Bookmark:
    #: For each lane with a backlog, where the last claim found its first message.
    due_from: dict[str, Place] = field(default_factory=dict)
    _began: float = 0
    _until: float = 0

    def holds(self, now: float) -> bool:
        return self._began <= now < self._until

    @contextmanager
    def from_the_start(self, now: float) -> Iterator[None]:
        began = time.perf_counter()
        yield
        took = time.perf_counter() - began
        self._began, self._until = now, now + min(PATIENCE * took, LONGEST)


def of(tx: Transaction, *search: Hashable) -> Bookmark:
    """They last as long as the connection, which a worker keeps."""
    kept: dict[Hashable, Bookmark] = tx.connection.info.setdefault("bookmarks", {})
    return kept.get(search) or kept.setdefault(search, Bookmark())
