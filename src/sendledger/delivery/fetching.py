"""Reading content whose files are in the store. No transaction may be open meanwhile."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from functools import partial

from sendledger.content import compact
from sendledger.content.store import Store
from sendledger.content.stored import unpack
from sendledger.core.errors import ContentUnavailable, FileLost, LedgerUnavailable
from sendledger.core.message import Content
from sendledger.core.outcome import NotStarted
from sendledger.delivery.calls import open_content
from sendledger.delivery.context import DeliveryContext
from sendledger.ledger.messages import contents, queries, sweeps
from sendledger.ledger.messages.claims import Claim, Scope
from sendledger.ledger.messages.contents import Reader, Stored

#: After a failure, attempts give up at once for this many seconds, and so keep no slot from others.
REST = 15
#: Only one attempt waits longer than this many seconds, since a store that hangs is slow to fail.
SLOW = 2
NO_STORE = "Its attachments are in a store, but the settings have no [store]. Put it back."


def read(context: DeliveryContext, seq: int) -> Content | None:
    """The content of a message that is not sealed, or None if it is no longer stored."""
    return unpack(stored.whole()) if (stored := load(context, seq)) else None


def load(context: DeliveryContext, seq: int) -> Stored | None:
    with context.database.read() as tx:
        stored = contents.load(tx, seq)
    return _fetch(_store(context), stored) if stored and stored.away else stored


def outline(context: DeliveryContext, stored: Stored, sealed: bool) -> Content | None:
    """For a look-up, without asking the store. None if it is damaged or cannot be opened here."""
    try:
        return open_content(context, stored.outline(), sealed)
    except Exception:  # One message must not stop the others in its batch.
        return None


def read_ahead(context: DeliveryContext, id: str) -> Reader:
    """Fetch all of a message's files, for a transaction that will copy its content.

    Those in the database are included, since they may move before that transaction begins.
    """
    with context.database.read() as tx:
        found = queries.by_ids(tx, [id])
    files = stored.files if found and (stored := load(context, found[0].seq)) else {}
    return lambda later: later.with_files(files).whole()


async def for_attempt(context: DeliveryContext, claim: Claim, scope: Scope) -> NotStarted | None:
    """Give the claim its files from the store, or return the reason why it must wait."""
    assert claim.content
    is_slot_wanted = partial(_is_slot_wanted, context, claim.provider, scope)
    try:
        claim.content = await _fetch_in_time(_store(context), claim.content, is_slot_wanted)
    except ContentUnavailable as error:
        return NotStarted(str(error), "file_lost" if isinstance(error, FileLost) else "no_store")
    return None


def first_sound(store: Store, digest: bytes, names: Sequence[str]) -> bytes:
    try:
        return store.get(names[0], digest)
    except FileLost:
        if len(names) == 1:
            raise
        return first_sound(store, digest, names[1:])


def _store(context: DeliveryContext) -> Store:
    if not context.store:
        raise ContentUnavailable(NO_STORE)
    return context.store


def _fetch(store: Store, stored: Stored) -> Stored:
    away = stored.away.items()
    return stored.with_files({d: compact.compress(first_sound(store, d, n)) for d, n in away})


def _is_slot_wanted(context: DeliveryContext, provider: str, scope: Scope) -> bool:
    """Whether urgent mail that this worker may claim is waiting for the provider's only slot."""
    if context.providers[provider].settings.concurrency > 1:
        return False
    try:
        with context.database.read() as tx:
            return sweeps.is_urgent_mail_due(tx, provider, context.keyring.key_ids, scope)
    except LedgerUnavailable:  # Nothing could be claimed in its place.
        return False


async def _fetch_in_time(
    store: Store, stored: Stored, is_slot_wanted: Callable[[], bool]
) -> Stored:
    _require_rested(store)
    url, timeout = store.settings.url, store.settings.timeout
    deadline, slow = time.monotonic() + timeout, (math.inf, f"The store {url} is slow to answer.")
    fetch = asyncio.get_running_loop().run_in_executor(store.readers, _fetch, store, stored)
    try:
        while not (await asyncio.wait([fetch], timeout=min(SLOW, deadline - time.monotonic())))[0]:
            if time.monotonic() >= deadline:
                raise _resting(store, f"The store {url} gave no answer within {timeout:g} s.")
            if store.rest is not slow:
                _require_rested(store)
                store.rest = slow
            if await asyncio.to_thread(is_slot_wanted) and not fetch.done():
                raise _resting(store, slow[1])
        if isinstance(error := fetch.exception(), ContentUnavailable):
            raise error if isinstance(error, FileLost) else _resting(store, str(error))
        return fetch.result()
    finally:
        fetch.cancel()
        if store.rest is slow:
            store.rest = (0, "")


def _resting(store: Store, why: str) -> ContentUnavailable:
    store.rest = (time.monotonic() + REST, why)
    return ContentUnavailable(why)


def _require_rested(store: Store) -> None:
    until, why = store.rest
    if time.monotonic() < until:
        raise ContentUnavailable(why)
