"""Finding any past mail, for the console and `trace` alike. Nothing that acts on mail uses this."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Literal

from sendledger.admin import reset_history
from sendledger.admin.reset_history import ResetHistory
from sendledger.core import tags
from sendledger.core.address import search_form
from sendledger.core.errors import InputError, WrongDatabase
from sendledger.core.labels import Label, Term, fold, read_term
from sendledger.core.message import State
from sendledger.core.text import READER_ZONE
from sendledger.delivery.context import DeliveryContext
from sendledger.ledger.db.database import Database
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.maintenance import indexing
from sendledger.ledger.messages import labelling, outbox, queries, searching
from sendledger.ledger.messages.queries import MOST_FOUND, Message
from sendledger.ledger.messages.searching import Narrowing
from sendledger.ledger.reports import overrides, runs

MAX_TERM, MAX_WORDS = 1000, 50
_MOST_MOVES = 10  # Hundreds of owners may have shared one placeholder.

Match = Literal["exact", "partial"]
Standing = Literal["sent", "waiting", "not-sent", "unknown"]
_STATES: dict[Standing, tuple[State, ...]] = {
    "sent": ("sent",),
    "waiting": ("held", "queued", "sending", "retrying"),
    "not-sent": ("dead", "suppressed", "cancelled"),
    "unknown": ("unknown",),
}


@dataclass(frozen=True, slots=True)
class Search:
    term: str = ""
    report: str | None = None
    #: The first and last day on which the mail was made, in the reader's time zone.
    since: date | None = None
    until: date | None = None
    state: Standing | None = None
    tag: str | None = None
    metadata: str | None = None  # As NAME=VALUE.
    #: By default, partial matches are given only if nothing in the ledger matches exactly.
    match: Match | None = None
    #: The whole term is one id, key or address, so a key is never taken for a group or an address
    #: that is in it.
    verbatim: bool = False
    before: int | None = None  # The previous page's `older`.

    @property
    def is_narrowed(self) -> bool:
        notes = (self.tag, self.metadata)
        return any((self.report, self.since, self.until, self.state, self.before, *notes))


@dataclass(frozen=True, slots=True)
class Hit:
    message: Message
    labels: Sequence[Label]

    @property
    def name(self) -> str:
        return ", ".join(dict.fromkeys(each.name for each in self.labels if each.name))

    @property
    def group(self) -> str:
        return next((each.group for each in self.labels if each.group), "")

    @property
    def former_addresses(self) -> list[str]:
        now = self.message.recipient.lower()
        others = {each.address for each in self.labels} - {"", now, *now.split(", ")}
        return sorted(others - {search_form(now)}) if others else []


@dataclass(frozen=True, slots=True)
class Page:
    hits: Sequence[Hit]  # The newest first.
    match: Match
    older: int | None  # Where the next page starts. New mail does not move it.
    resets: Sequence[ResetHistory] = ()
    #: Some mail from before an upgrade is not indexed yet, so only its ids and addresses find it.
    incomplete: bool = False
    #: A run or a row of the outbox is still to be made into messages.
    more_to_come: bool = False
    #: The addresses to which an override now sends what was meant for the one searched for.
    moved_to: Sequence[str] = ()

    @property
    def is_one_message(self) -> bool:
        """Whether the search named one message, and there is nothing else to tell."""
        more = self.moved_to or self.incomplete or any(not each.history for each in self.resets)
        return self.match == "exact" and len(self.hits) == 1 and not more


def find(context: DeliveryContext, search: Search, size: int = MOST_FOUND) -> Page:
    term, within = _read(search.term), _narrowing(search)
    term = term._replace(addresses=()) if search.verbatim else term
    database, match = context.database, search.match
    incomplete = _catch_up(database)
    resets = _resets(context, search, term) if term.text and match != "partial" else []
    with database.read() as tx:
        # This is asked first, so that mail which is made meanwhile is either found or announced.
        more_to_come = outbox.has_untaken(tx) or any(not run.error for run in runs.unbuilt(tx))
        seqs: list[int] = []
        if term.text and match != "partial":
            known = queries.identified(tx, database.open(), {search.term, term.text})
            known |= {each.history.message.seq for each in resets if each.history}
            # A malformed address is stored as it was written.
            addresses = {*term.addresses, search_form(search.term), search_form(term.text)}
            sought = (known, addresses, "" if search.verbatim else term.text)
            seqs = searching.exactly(tx, *sought, within, size + 1)
            elsewhere = search.is_narrowed and searching.exactly(tx, *sought, Narrowing(), 1)
            if seqs or resets or elsewhere:
                match = "exact"
        if match != "exact" and (term.readings or not search.term.strip()):
            seqs = searching.partly(tx, term.readings, within, size + 1)
        moved_to = _moved_to(tx, term)
        shown = seqs[:size]
        labels = labelling.of(tx, shown)
        hits = [Hit(each, labels[each.seq]) for each in reversed(queries.by_seqs(tx, shown))]
    older = shown[-1] if len(seqs) > size else None
    resets = [] if search.is_narrowed else resets
    return Page(hits, match or "partial", older, resets, incomplete, more_to_come, moved_to)


def reports(database: Database) -> list[str]:
    """Every report that has had a run, even if it is no longer in the settings."""
    with database.read() as tx:
        return runs.report_names(tx)


def _read(typed: str) -> Term:
    if len(typed) <= MAX_TERM and sum(map(len, (term := read_term(typed)).readings)) <= MAX_WORDS:
        return term
    raise InputError("That is too long to search for. Give one name, address or id.")


def _resets(context: DeliveryContext, search: Search, term: Term) -> list[ResetHistory]:
    return reset_history.trace(context, term.addresses[0] if term.addresses else term.text) or (
        reset_history.trace(context, search.term) if term.addresses else []
    )


def _moved_to(tx: Transaction, term: Term) -> list[str]:
    """They are offered and not mixed in, since a new address may get other people's mail too."""
    if "@" not in term.text:
        return []
    sought = {*term.addresses, fold(term.text)}
    found = (each for each in overrides.listing(tx) if sought & _spellings(each.old_address or ""))
    return list(dict.fromkeys(each.new_address for each in found))[:_MOST_MOVES]


def _spellings(address: str) -> set[str]:
    """Parsing is slow, so it is left for those that are more than a plain address."""
    is_plain = address.isascii() and "<" not in address
    return {fold(address), address.strip().lower() if is_plain else search_form(address)}


def _narrowing(search: Search) -> Narrowing:
    since, until = search.since, search.until
    if any(day and not 1970 < day.year < 3000 for day in (since, until)):
        raise InputError("That date is out of range. Write the year with four digits.")
    if since and until and until < since:
        raise InputError("The last day is before the first. Change one of them.")
    return Narrowing(
        report=search.report,
        since=_midnight(since) if since else None,
        until=_midnight(until + timedelta(1)) if until else None,
        states=_STATES[search.state] if search.state else (),
        terms=tags.typed(search.tag, search.metadata),
        before=search.before,
    )


def _midnight(day: date) -> float:
    return datetime.combine(day, time(), READER_ZONE.get()).timestamp()


def _catch_up(database: Database) -> bool:
    """Index a small ledger at once after an upgrade. Returns whether some mail is still missing."""
    with database.read() as tx:
        left = labelling.unlabelled_to(tx)
    if 0 < left <= indexing.BATCH:
        with suppress(WrongDatabase), database.write() as tx:  # A copied ledger is read-only.
            indexing.index_old(tx)
            return False
    return left > 0
