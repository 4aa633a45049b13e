"""Fixing a report's address for its later runs, until the source changes it."""

from collections.abc import Iterator
from dataclasses import replace

from sendledger.admin.history import MessageHistory
from sendledger.admin.operator import Operator
from sendledger.core.address import parse_address, search_form
from sendledger.core.errors import InputError, NotFound
from sendledger.core.text import one_line
from sendledger.ledger.db.database import Database
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.messages import queries
from sendledger.ledger.messages.queries import Message
from sendledger.ledger.reports import overrides, rosters, runs
from sendledger.ledger.reports.overrides import Override as Override
from sendledger.ledger.reports.rosters import Member, Roster
from sendledger.ledger.shared import audit
from sendledger.reports.keys import address_digest, group_in, slot_for_address, slot_in

NOTHING_TO_REMEMBER = "Only a new address can be remembered for later runs. Give one."


def listing(database: Database, report: str | None = None, term: str = "") -> list[Override]:
    """The newest first. `term` is a part of the owner or of either address."""
    with database.read() as tx:
        found = overrides.listing(tx, report)
    wanted = search_form(term)
    return [
        each
        for each in found
        if wanted in f"{each.owner} {each.old_address or ''} {each.new_address}".lower()
    ]


def behind(database: Database, message: Message, recipient: str | None = None) -> Override | None:
    """The override that was made from this message, or that gave it (or a `cc`) its address."""
    with database.read() as tx:
        first = _first(tx, message)
        if not first.report:
            return None
        slot = slot_in(first.key)
        return _existing(tx, first.report, slot_for_address(slot, recipient) if recipient else slot)


def used_by(database: Database, history: MessageHistory) -> list[Override]:
    """The overrides that give one of the message's addresses."""
    message = history.message
    addresses = [each.address for each in history.recipients]
    if not (message.report or message.reissue_report):
        return []
    found = {address: behind(database, message, address) for address in addresses}
    return [o for address, o in found.items() if o and search_form(o.new_address) == address]


def add(operator: Operator, report: str, who: str, to: str) -> list[Override]:
    """Override an address of the report's last run. `who` is that address, or the owner's id."""
    parse_address(to)
    with operator.context.database.write() as tx:
        last = rosters.last_released(tx, report)
        run = last or next(iter(runs.find(tx, report)), None)
        if not (run and (roster := rosters.of_run(tx, run))):
            raise NotFound(f"{report!r} has no run to take its recipients from. Run it first.")
        ending = f"/{address_digest(who)}"
        found = rosters.members_called(tx, roster, one_line(who), ending)
        found = found or _sent_to(tx, report, roster, who)
        if not found:
            raise NotFound(
                f"Nobody on run {run.name} has the id or address {who!r}. Check its spelling."
            )
        if len(found) > 1:
            other = "the address" if len({each.group_key for each in found}) == 1 else "the id"
            raise InputError(f"{who!r} fits {len(found)} recipients. Give {other} of one of them.")
        member = found[0]
        known = Override(
            *("", report, member.slot, member.group_key, member.address or "", to),
            *(last.period if last else "", operator.name, tx.now),
        )
        return _save_everywhere(tx, known)


def remember(
    operator: Operator, tx: Transaction, message: Message, to: str, recipient: str | None = None
) -> list[Override]:
    """Keep a message's new address for later periods. `recipient` names a `cc` or `bcc`.

    Nothing is kept for mail that is no report's, or if the source has changed the address since.
    The message's own period needs no override, as its corrections follow the message.
    """
    message = _first(tx, message)
    if not (message.report and message.period):
        return []
    own, given = slot_in(message.key), recipient or message.recipient
    is_copy = search_form(given.split(", ")[0]) != search_form(message.recipient.split(", ")[0])
    slot = slot_for_address(own, given) if is_copy else own
    old = given if slot_for_address(slot, given) == slot else None
    roster = rosters.of_run(tx, runs.get(tx, message.run_id)) if message.run_id else None
    member = roster and rosters.members_by_slot(tx, roster, [own]).get(own)
    if member and old is None:
        old = member.address or ""
    if not (is_copy or _existing(tx, message.report, slot)) and _has_changed(tx, message, slot):
        return []
    owner = member.group_key if member else group_in(slot)
    known = Override(
        "", message.report, slot, owner, old, to, message.period, operator.name, tx.now
    )
    return _save_everywhere(tx, known)


def undo(operator: Operator, id: str) -> Override:
    """Runs that are built from now on use the source's address again."""
    with operator.context.database.write() as tx:
        if not (found := overrides.find(tx, one_line(id).lower())):
            raise NotFound(f"There is no override {id!r}. It may have been undone already.")
        _remove(tx, found, operator.name)
    return found


def _sent_to(tx: Transaction, report: str, roster: Roster, address: str) -> list[Member]:
    """Those whom an override has given this address since the roster was made."""
    given = (each for each in overrides.listing(tx, report) if not each.ended_in)
    slots = [each.slot for each in given if search_form(each.new_address) == search_form(address)]
    return list(rosters.members_by_slot(tx, roster, slots).values())


def _first(tx: Transaction, message: Message) -> Message:
    found = queries.by_ids(tx, [message.reissue_of]) if message.reissue_of else []
    return found[0] if found else message


def _save_everywhere(tx: Transaction, known: Override) -> list[Override]:
    """Reports often share a directory. The same id with the same address is the same person."""
    return [saved for each in (known, *_in_other_reports(tx, known)) if (saved := _save(tx, each))]


def _in_other_reports(tx: Transaction, known: Override) -> Iterator[Override]:
    if "@" not in (known.old_address or ""):  # Owner 12 and lease 12 may both lack an address.
        return
    for report in runs.report_names(tx):
        last = rosters.last_released(tx, report) if report != known.report else None
        roster = last and rosters.of_run(tx, last)
        if last and roster and rosters.members_by_slot(tx, roster, [known.slot]):
            yield replace(known, report=report, after_period=last.period)


def _save(tx: Transaction, new: Override) -> Override | None:
    """Fixing an address that was fixed before changes the first override, or takes it back."""
    if before := _existing(tx, new.report, new.slot):
        kept = ("slot", "owner", "old_address", "after_period")
        new = replace(new, **{name: getattr(before, name) for name in kept})
    new = replace(new, id=overrides.id_of(new.report, new.slot))
    if slot_for_address(new.slot, new.new_address) == new.slot:
        if before:
            _remove(tx, before, new.operator)
        return None
    overrides.save(tx, new)
    audit.note(tx, new.operator, "override", f"report {new.report}", _describe(new))
    return new


def _remove(tx: Transaction, override: Override, operator: str) -> None:
    if overrides.remove(tx, override.id):
        audit.note(tx, operator, "undo-override", f"report {override.report}", _describe(override))


def _existing(tx: Transaction, report: str, slot: str) -> Override | None:
    for each in overrides.of_group(tx, report, group_in(slot)):
        if not each.ended_in and slot in (each.slot, slot_for_address(slot, each.new_address)):
            return each
    return None


def _has_changed(tx: Transaction, message: Message, slot: str) -> bool:
    """Whether a later run has the message's group, and no longer at that address."""
    last = rosters.last_released(tx, str(message.report))
    if not (last and last.period > str(message.period) and (roster := rosters.of_run(tx, last))):
        return False
    slots = rosters.slots_of_group(tx, roster, group_in(slot))
    return bool(slots) and slot not in slots


def _describe(override: Override) -> str:
    return f"{override.owner}: {override.old_address or 'no address'} to {override.new_address}"
