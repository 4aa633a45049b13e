"""Checking the store against the ledger, and taking it over from another copy of the ledger."""

import secrets
from collections.abc import Iterator
from typing import NamedTuple

from sendledger.admin.operator import Operator
from sendledger.content.compact import digest_of
from sendledger.content.store import Store
from sendledger.core.errors import ContentUnavailable, FileLost, WrongDatabase
from sendledger.core.finding import Finding
from sendledger.core.text import count
from sendledger.delivery import fetching, filing
from sendledger.delivery.context import DeliveryContext
from sendledger.ledger.db.database import Database
from sendledger.ledger.maintenance import file_retention
from sendledger.ledger.shared import audit


class Checked(NamedTuple):
    files: int
    #: What is wrong with each file that cannot be had, and the ids of its messages.
    lost: dict[str, list[str]]
    not_ours: int


def is_used(context: DeliveryContext) -> bool:
    if context.store:
        return True
    with context.database.read() as tx:
        return bool(file_retention.count_by_owner(tx))


def check(context: DeliveryContext, *, verify: bool = False) -> Checked:
    """Look for each file that a message needs. With `verify`, read it and compare its digest."""
    store, lost = _store(context), {}
    with context.database.read() as tx:
        needed = file_retention.needed(tx)
    present = store.names(context.database.open())
    for digest, names in needed.items():
        try:
            if present.isdisjoint(names):
                raise FileLost(f"{names[0]} is missing from the store {store.settings.url}.")
            if verify:
                fetching.first_sound(store, digest, names)
        except FileLost as error:
            with context.database.read() as tx:  # It may have been pruned or erased meanwhile.
                if ids := file_retention.users_of(tx, digest):
                    lost[str(error)] = list(ids)
    return Checked(len(needed), lost, _not_ours(context))


def diagnose(context: DeliveryContext) -> Iterator[Finding]:
    store, probe = _store(context), secrets.token_bytes(16)
    name = f"{context.database.open()}/{filing.owner(context)}/doctor/{probe.hex()}"
    store.put(name, probe)
    store.get(name, digest_of(probe))
    store.delete(name)
    yield Finding("ok", f"{store.settings.url} can be written, read and deleted from.")
    checked = check(context)
    if checked.lost:
        what = f"It lacks {len(checked.lost):,} of {count(checked.files, 'file')}."
        yield Finding("problem", f"{what} `sendledger store` lists them.")
    if checked.not_ours:
        yield Finding("warning", explain_not_ours(context, checked.not_ours))


def explain_not_ours(context: DeliveryContext, number: int) -> str:
    files = count(number, "file")
    fact = (
        f"Another copy of this ledger put {files} in the store, so this one deletes none of them."
    )
    if filing.is_staging(context):
        return fact
    return f"{fact} If that copy is gone for good, run `sendledger store --take-over`."


def take_over(operator: Operator, keep_for: float) -> tuple[int, int]:
    """Returns how many files changed owner, and how many the ledger had forgotten.

    Those are from after a backup. They are kept for `keep_for` seconds, for a later backup's sake.
    """
    context = operator.context
    if filing.is_staging(context):
        raise WrongDatabase(
            "`redirect_to` is set, so this ledger counts as a copy for staging, and taking over "
            "would let it delete production's files. Nothing was changed. If it is to replace "
            "production, run this again once it has production's settings."
        )
    store, own = _store(context), filing.owner(context)
    with context.database.write() as tx:
        taken = file_retention.take_over(tx, own)
        audit.note(tx, operator.name, "take over", "store", count(taken, "file"))
    with context.database.read() as tx:
        folders = file_retention.folders_of(tx, own)
    folders.add(f"{context.database.open()}/{own}")
    names = [name for folder in folders for name in store.names(folder)]
    with context.database.write() as tx:
        return taken, file_retention.add_strays(tx, names, own, tx.now + keep_for)


def hand_over(context: DeliveryContext, target: Database) -> None:
    """For `copy`, after which the source can no longer be written."""
    former, new = filing.owner(context), filing.owner(context, target)
    with target.write() as tx:
        file_retention.take_over(tx, new, former)


def _not_ours(context: DeliveryContext) -> int:
    own = filing.owner(context)
    with context.database.read() as tx:
        return sum(n for owner, n in file_retention.count_by_owner(tx).items() if owner != own)


def _store(context: DeliveryContext) -> Store:
    if context.store:
        return context.store
    if is_used(context):
        raise ContentUnavailable(
            "This ledger has files in a store, but the settings have no [store]. Put it back."
        )
    raise ContentUnavailable("There is no [store] in the settings, so all is in the database.")
