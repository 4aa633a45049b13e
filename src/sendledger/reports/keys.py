"""A report message's key. Keys are kept for ever, so they never contain an address."""

import hashlib

from sendledger.core.address import search_form
from sendledger.ledger.reports.runs import Run
from sendledger.reports.entry import Entry

_MAX_GROUP = 100


def message_key(run: Run, slot: str, revision: int | None = None) -> str:
    return f"{run.report}/{run.period}/r{revision or run.revision}/{slot}"


def slot_of(entry: Entry) -> str:
    """Return the entry's slot: the part of its key that names the group and the recipient."""
    if not entry.cached_slot:
        slot = f"{group_part(entry.group)}/{address_digest(entry.to)}"
        object.__setattr__(entry, "cached_slot", slot)
    return entry.cached_slot


def group_part(group: str) -> str:
    """The group as a slot spells it."""
    is_plain = "@" not in group and len(group) <= _MAX_GROUP and group.isprintable()
    return group if is_plain else _digest(group)


def group_in(slot: str) -> str:
    return slot.rpartition("/")[0]


def slot_for_address(slot: str, address: str) -> str:
    """The slot that this message would have had, had the source given that address."""
    return f"{group_in(slot)}/{address_digest(address)}"


def slot_in(key: str) -> str:
    return key.split("/", 3)[3]


def group_of(key: str) -> str:
    return group_in(slot_in(key))


def address_digest(address: str) -> str:
    return _digest(search_form(address))


def revision_in(key: str) -> int:
    return int(key.split("/")[2].removeprefix("r"))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
