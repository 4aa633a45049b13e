"""A report's `cc`, `bcc` and `reply_to`: who else gets each group's mail, and who gets replies."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from sendledger.core.address import parse_address
from sendledger.core.errors import InvalidAddress
from sendledger.core.validation import MAX_RECIPIENTS
from sendledger.reports.entry import Entry
from sendledger.reports.overriding import Overriding
from sendledger.reports.settings import ReportSettings
from sendledger.reports.sources.addresses import split_addresses
from sendledger.reports.sources.delimited import Row
from sendledger.reports.sources.headers import require_column, snake_case
from sendledger.reports.sources.table import Table


def address_columns(report: ReportSettings) -> list[str]:
    given = (report.to, *report.cc, *report.bcc, report.reply_to)
    return [snake_case(each) for each in given if each and "@" not in each]


class Addressing:
    def __init__(self, table: Table, report: ReportSettings, overriding: Overriding) -> None:
        self._table, self._report, self._overriding = table, report, overriding
        self._reply_column = None if "@" in (report.reply_to or "@") else report.reply_to
        named = {"cc": report.cc, "bcc": report.bcc, "reply_to": [self._reply_column or "@"]}
        for setting, names in named.items():
            for column in (snake_case(name) for name in names if "@" not in name):
                require_column(table.name, table.columns, column, setting)

    def completed(self, entries: list[Entry], rows: Sequence[Row]) -> list[Entry]:
        """One group's entries, with its copies and its reply addresses."""
        if self._report.cc or self._report.bcc:
            entries = self._with_copies(entries, rows)
        if self._reply_column:
            reply_to = self._reply_to(self._reply_column, rows)
            entries = [replace(entry, reply_to=reply_to) for entry in entries]
        return entries

    def _with_copies(self, entries: list[Entry], rows: Sequence[Row]) -> list[Entry]:
        """Co-owners have a message each. The first that can be sent takes the group's copies."""
        first = next((each for each in entries if _mailbox(each.to)), entries[0])
        seen = {_identity(each.to) for each in entries}
        riding: dict[str, list[str]] = {"cc": [], "bcc": []}
        alone = []
        for setting, addresses in riding.items():
            for name in getattr(self._report, setting):
                for copy in self._overriding.applied(self._copies(first, setting, name, rows)):
                    if _identity(copy.to) in seen:
                        continue
                    seen.add(_identity(copy.to))
                    if len(seen) <= MAX_RECIPIENTS and self._may_ride(copy):
                        addresses.append(copy.to)
                    else:
                        alone.append(replace(copy, problem=copy.problem or first.problem))
        carrier = replace(first, cc=tuple(riding["cc"]), bcc=tuple(riding["bcc"]))
        return [carrier if each is first else each for each in entries] + alone

    def _may_ride(self, copy: Entry) -> bool:
        """An unsubscribe link is one reader's, and a provider may refuse all for one address."""
        mailbox = _mailbox(copy.to)
        return bool(
            mailbox and mailbox.isascii() and not (copy.problem or self._report.unsubscribe)
        )

    def _copies(self, first: Entry, setting: str, name: str, rows: Sequence[Row]) -> list[Entry]:
        if "@" in name:
            return [Entry(first.group, name, f"{first.origin} ({setting})", is_copy=True)]
        cells = self._cells(name, rows)
        copies = []
        everywhere = set.intersection(*({*map(_identity, c)} for c in cells)) if cells else set()
        for addresses, number in cells.items():
            for address in addresses:
                problem = (
                    f"Only some rows of {first.group!r} give this `{setting}` address, and the "
                    "report shows them all. Make the rows agree."
                )
                origin = f"{self._table.name}, row {number} ({setting})"
                agreed = _identity(address) in everywhere
                copies.append(
                    Entry(first.group, address, origin, None if agreed else problem, is_copy=True)
                )
        return copies

    def _reply_to(self, column: str, rows: Sequence[Row]) -> tuple[str, ...]:
        found: dict[str, str] = {}
        for addresses, number in self._cells(column, rows).items():
            for address in addresses:
                if (mailbox := _mailbox(address)) and mailbox.isascii():
                    found.setdefault(mailbox, address)
                else:
                    self._table.notes.append(
                        f"Row {number} of {self._table.name} has a `reply_to` address that cannot "
                        "be used, so it is left out."
                    )
        return tuple(found.values())[:MAX_RECIPIENTS]

    def _cells(self, column: str, rows: Sequence[Row]) -> dict[tuple[str, ...], int]:
        """The addresses of each cell that has any, with the first row that has them."""
        index = self._table.index(column)
        cells: dict[tuple[str, ...], int] = {}
        for row in rows:
            if addresses := tuple(split_addresses(row.cells[index])):
                cells.setdefault(addresses, row.number)
        return cells


@lru_cache(maxsize=1024)  # One accountant or manager serves many groups.
def _mailbox(address: str) -> str | None:
    try:
        return parse_address(address).email.lower()
    except InvalidAddress:
        return None


def _identity(address: str) -> str:
    return _mailbox(address) or address.lower()
