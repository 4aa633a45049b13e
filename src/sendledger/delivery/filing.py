"""Looking after messages' files: moving those of finished mail to the store, and deleting.

Each job is a series of short steps, and a kill between any two loses nothing. No transaction is
open while the store is called.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import TypeVar

from sendledger.content import compact
from sendledger.content.store import Store
from sendledger.core.errors import ContentUnavailable, FileLost
from sendledger.core.setting_types import HOUR, MINUTE
from sendledger.delivery.context import DeliveryContext
from sendledger.delivery.periodic import PeriodicTask
from sendledger.ledger.db.database import Database
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.maintenance import file_retention
from sendledger.logs import log

#: What each step has done, and to how many files.
Steps = Iterator[tuple[str, int]]
Key = TypeVar("Key")
_AT_ONCE = 50


def periodic_tasks(context: DeliveryContext) -> list[PeriodicTask]:
    tasks = [_task("collect files", HOUR, lambda: collect(context))]
    if context.store:
        tasks.append(_task("move files", MINUTE, lambda: move(context)))
    return tasks


def run(*jobs: Steps) -> Counter[str]:
    done: Counter[str] = Counter()
    for job in jobs:
        for kind, number in job:
            done[kind] += number
    return +done


def is_staging(context: DeliveryContext) -> bool:
    return context.redirect_to is not None


def owner(context: DeliveryContext, database: Database | None = None) -> str:
    return file_retention.owner_of(database or context.database, is_staging=is_staging(context))


def collect(context: DeliveryContext) -> Steps:
    """Delete the files that no message uses, and the repeats of others."""
    database = context.database
    for ids in _batches(database, file_retention.spare, 0):
        deleted = 0
        if ids:
            with database.write() as tx:
                deleted = file_retention.delete_spare(tx, ids)
            database.yield_write_lock()
        yield "unused files", deleted
    if not (store := context.store):
        return
    own = owner(context)
    for names in _batches(database, lambda tx, at: file_retention.unwanted(tx, own, at), ""):
        doomed: list[str] = []
        if names:
            with database.write() as tx:
                doomed += file_retention.condemn(tx, own, names)
            for name in doomed:
                store.delete(name)
            with database.write() as tx:
                file_retention.forget(tx, doomed)
        yield "files in the store", len(doomed)


def move(context: DeliveryContext) -> Steps:
    """Mail that is still to be sent keeps its files in the database, and so needs no store."""
    if not (store := context.store):
        return
    own = owner(context)
    for ids in _batches(context.database, file_retention.at_rest, 0):
        for id in ids:
            yield "files, by moving them to the store", _move(context.database, store, own, id)


def _move(database: Database, store: Store, own: str, id: int) -> int:
    with database.read() as tx:
        if not (copy := file_retention.copy_of(tx, id)):
            return 0
        digest, name = copy[0], file_retention.stored_as(tx, copy[0], own)
    if not (data := _sound(*copy)):
        log.error("file_damaged", note=f"Row {id} of sendledger_files does not match its digest.")
        return 0
    if name:
        try:
            store.get(name, digest)
        except FileLost:  # The database's copy mends it.
            with database.write() as tx:
                file_retention.give_up(tx, name)
            name = None
    if not name:
        folder, patience = database.open(), 10 * MINUTE + store.settings.timeout
        with database.write() as tx:
            if not (name := file_retention.begin_storing(tx, digest, folder, own, patience)):
                return 0
        store.put(name, data)
    with database.write() as tx:
        moved = file_retention.finish_storing(tx, name, digest)
    database.yield_write_lock()
    return moved


def _sound(digest: bytes, compressed: bytes) -> bytes | None:
    try:
        data = compact.decompress(compressed)
    except ValueError:
        return None
    return data if compact.digest_of(data) == digest else None


def _batches(
    database: Database,
    page: Callable[[Transaction, Key], tuple[list[Key], Key | None]],
    first: Key,
) -> Iterator[list[Key]]:
    """It searches without the write lock. A page with nothing to do gives one empty batch."""
    after: Key | None = first
    while after is not None:
        with database.read() as tx:
            found, after = page(tx, after)
        yield from (found[at : at + _AT_ONCE] for at in range(0, len(found) or 1, _AT_ONCE))


def _task(name: str, every: float, job: Callable[[], Steps]) -> PeriodicTask:
    steps: Steps | None = None

    def step() -> bool:
        nonlocal steps
        going, steps = steps or job(), None
        try:
            steps = going if next(going, None) else None
        except ContentUnavailable as error:
            log.error("store_failed", duty=name, note=str(error))
        return steps is not None

    task = PeriodicTask.blocking(name, every, step)
    task.optional = task.can_wait = True
    return task
