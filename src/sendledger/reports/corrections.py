"""What the older revisions of a period mean for each recipient of a correction."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

from sendledger.core.address import search_form
from sendledger.core.flow_keys import possible_ids
from sendledger.delivery.context import DeliveryContext
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.reports import corrections, overrides, runs
from sendledger.ledger.reports.corrections import Copy, Share
from sendledger.ledger.reports.runs import Run
from sendledger.reports.entry import Entry
from sendledger.reports.keys import message_key, revision_in, slot_for_address, slot_in, slot_of
from sendledger.reports.plan import Plan


class Earlier(NamedTuple):
    """What has happened so far to one recipient's report for the period."""

    stopped: bool = False  # A person cancelled it, so no revision goes to this recipient.
    had: str | None = None  # The fingerprint of the newest copy that may have gone out.
    unresolved: int | None = None  # The `seq` of that copy, if it is still listed as in doubt.
    dropped: frozenset[str] = frozenset()  # The fingerprints that a person has given up since.
    seq: int | None = None  # Of the copy that `had` is about.
    shared_with_erased: bool = False  # Another recipient of one of its copies has been erased.
    copies: tuple["Earlier", ...] = ()  # For each `cc` and `bcc`.

    def lacks(self, same: Set[str]) -> bool:
        """Whether this recipient should get the content that has these fingerprints."""
        return not self.stopped and self.had not in same and same.isdisjoint(self.dropped)


class Owed(NamedTuple):
    """A message that a revision has to make."""

    listed: Entry  # As the plan has it, which decides the key.
    entry: Entry  # As it is addressed.
    corrects: bool
    readdressed: bool


def await_older_copies(context: DeliveryContext, run: Run) -> Iterator[Run]:
    """Stop the older revisions' unsent mail, and wait for their calls in flight to end.

    Until then nobody knows who has had a copy, and a correction could overtake one.
    """
    while run.revision > 1:
        with context.database.write() as tx:
            stopped = corrections.stop_older(tx, run, context.policy_of)
            if not stopped and not corrections.older_may_move(tx, run):
                return
        with context.database.write() as tx:
            runs.update(tx, run.id, build_after=tx.now + context.settings.lease)
        time.sleep(0.003 if stopped else 0.1)
        yield run


class OlderRevisions:
    """Make this after `await_older_copies`, when no older copy can be readdressed any more."""

    def __init__(self, context: DeliveryContext, run: Run, plan: Plan) -> None:
        self._run, self._ledger_id = run, context.database.open()
        self._addresses: dict[str, str] = {}  # By the slot whose address an operator changed.
        self._shares: dict[str, dict[str, Share]] = defaultdict(dict)  # By slot, then by id.
        own: list[str] = []
        copied: list[str] = []
        if run.revision > 1:
            own = [slot_of(entry) for entry in plan.entries]
            copied = [slot_of(each) for entry in plan.entries for each in entry.copies]
            with context.database.read() as tx:
                self._addresses = _changed_addresses(tx, run, {*own, *copied})
                for share in corrections.shares(tx, run):
                    slot = slot_for_address(slot_in(share.key), share.address)
                    self._shares[slot][share.id] = share
        self._led_to: dict[str, set[str]] = defaultdict(set)
        for slot in self._addresses:
            self._led_to[self._target(slot)].add(slot)
        # The source may list the new address as well by now, and that must not get two copies.
        self._served_by: dict[str, str] = {}
        for slots in (copied, own) if self._addresses else ():
            first: dict[str, str] = {}
            for slot in slots:
                if (target := self._target(slot)) == slot or target not in first:
                    first[target] = slot
            self._served_by |= first  # A recipient's own mail comes before a `cc`.

    def addressed(self, entry: Entry) -> Entry:
        """The entry with the address that an operator gave it, or else the entry itself."""
        address = self._addresses and self._addresses.get(slot_of(entry))
        return replace(entry, to=address, problem=None) if address else entry

    def read(self, tx: Transaction, entries: Sequence[Entry], *, lock: bool) -> list[Earlier]:
        if self._run.revision == 1:
            return [Earlier()] * len(entries)
        slots = [[slot_of(each) for each in (entry, *entry.copies)] for entry in entries]
        ids = {slot: self._ids(slot) for some in slots for slot in some}
        wanted = {id for slot in ids for id in (*ids[slot], *self._shares_of(slot))}
        found = corrections.copies(tx, wanted, lock=lock)
        each = ([self._so_far(slot, ids[slot], found) for slot in some] for some in slots)
        return [_with_copies(own, copies) for own, *copies in each]

    def owed(self, run: Run, listed: Entry, so_far: Earlier, same: Set[str]) -> Iterator[Owed]:
        """The messages for those of an entry's recipients who lack this content.

        A `cc` or `bcc` stays on the entry's message if both need the same mail, and otherwise gets
        a message of its own. So a new accountant gets a copy, and the owner does not get a second.
        """
        lacks, corrects, riding = so_far.lacks(same), so_far.had is not None, set()
        for copy, theirs in zip_longest(listed.copies, so_far.copies):
            theirs, addressed = theirs or Earlier(), self.addressed(copy)
            if not theirs.lacks(same) or run.leaves_out(search_form(addressed.to)):
                continue
            moved, had = addressed is not copy, theirs.had is not None
            if lacks and had == corrects and not (moved or run.leaves_out(search_form(listed.to))):
                riding.add(copy.to)
            else:
                yield Owed(copy, addressed, had, moved)
        if lacks:
            entry = self.addressed(listed)
            cc, bcc = (tuple(to for to in some if to in riding) for some in (entry.cc, entry.bcc))
            yield Owed(listed, replace(entry, cc=cc, bcc=bcc), corrects, entry is not listed)

    def _so_far(self, slot: str, ids: Sequence[str], found: Mapping[str, Copy]) -> Earlier:
        if self._served_by.get(self._target(slot), slot) != slot:
            return Earlier(stopped=True)
        shares = self._shares_of(slot)
        copies = (_as_seen_by(found[id], shares.get(id)) for id in {*ids, *shares} if id in found)
        earlier = _earlier(copies, self._run.again_from or 1)
        if any(found[id].erased_at for id in shares if id in found):
            earlier = earlier._replace(shared_with_erased=True)
        # Only its own recipient may keep a copy alive, as the others may have left the source.
        is_own = any(found[id].seq == earlier.unresolved for id in ids if id in found)
        return earlier if is_own else earlier._replace(unresolved=None)

    def _shares_of(self, slot: str) -> dict[str, Share]:
        target = self._target(slot)
        slots = (*sorted(self._led_to.get(target, ())), slot, target)
        return {id: share for each in slots for id, share in self._shares.get(each, {}).items()}

    def slots_of(self, entries: Iterable[Entry]) -> set[str]:
        """Every slot under which these recipients can have an older copy."""
        own = (slot_of(each) for entry in entries for each in (entry, *entry.copies))
        return {each for slot in own for each in self._slots(slot)}

    def _slots(self, slot: str) -> set[str]:
        target = self._target(slot)
        return {slot, target, *self._led_to.get(target, ())}

    def _target(self, slot: str) -> str:
        address = self._addresses.get(slot)
        return slot_for_address(slot, address) if address else slot

    def _ids(self, slot: str) -> list[str]:
        """The ids that older copies for this recipient can have, under any of their addresses."""
        return [
            id
            for each in self._slots(slot)
            for revision in range(1, self._run.revision)
            for id in possible_ids(self._ledger_id, message_key(self._run, each, revision))
        ]


def _changed_addresses(tx: Transaction, run: Run, listed: Set[str]) -> dict[str, str]:
    """By slot. A reissue changes an address only if that was remembered for later runs too.

    One that never went must not make its address count as served, if the source has that now.
    """
    found = [
        (each.seq, slot_in(each.key), each.address) for each in corrections.readdressed(tx, run)
    ]
    remembered = {
        slot_for_address(each.slot, each.new_address): each.slot
        for each in overrides.listing(tx, run.report)
    }
    for each in corrections.reissued(tx, run) if remembered else ():
        slot = remembered.get(slot_for_address(slot_in(each.key), each.address))
        if slot and (each.has_gone or slot in listed):
            found.append((each.seq, slot, each.address))
    return {slot: address for _, slot, address in sorted(found)}


def _with_copies(own: Earlier, copies: Sequence[Earlier]) -> Earlier:
    """An erasure leaves no trace of whom it was for, so a `cc` who looks new may be that one."""
    if own.shared_with_erased:
        copies = [each if each != Earlier() else Earlier(stopped=True) for each in copies]
    return own._replace(copies=tuple(copies))


def _as_seen_by(copy: Copy, share: Share | None) -> Copy:
    # Whoever still has a share was not the one erased. An earlier cancel stands.
    if share and copy.erased_at and copy.cancelled_at in (None, copy.erased_at):
        copy = copy._replace(cancelled_at=None, erased_at=None)
    if share and (share.accepted or share.refused):
        return copy._replace(state="sent" if share.accepted else "dead", in_doubt=False)
    return copy


def _earlier(copies: Iterable[Copy], since: int) -> Earlier:
    """A copy that went before revision `since` is to be sent again, so it is not `had`."""
    earlier = Earlier()
    for copy in sorted(copies):
        if copy.cancelled_at or copy.erased_at:
            return Earlier(stopped=True)
        # A copy stays in doubt after it is dropped, since it may still have gone out.
        if copy.state == "sent" or copy.in_doubt:
            is_listed = copy.state not in ("sent", "cancelled")
            unresolved = copy.seq if is_listed else None
            had = Earlier(had=copy.fingerprint, unresolved=unresolved, seq=copy.seq)
            earlier = had if revision_in(copy.key) >= since else Earlier()
        elif copy.reason == "dropped":
            earlier = earlier._replace(dropped=earlier.dropped | {copy.fingerprint})
    return earlier
