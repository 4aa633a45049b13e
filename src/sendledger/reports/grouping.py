"""A table's rows as groups, and each group's addresses."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from sendledger.core.address import search_form
from sendledger.reports.addressing import Addressing
from sendledger.reports.entry import Entry
from sendledger.reports.overriding import Overriding
from sendledger.reports.settings import ReportSettings
from sendledger.reports.sources.addresses import split_addresses
from sendledger.reports.sources.delimited import Row
from sendledger.reports.sources.money import read_amount
from sendledger.reports.sources.settings import SourceSettings
from sendledger.reports.sources.table import Table


@dataclass
class Grouping:
    groups: dict[str, list[Row]] = field(default_factory=dict)
    entries: list[Entry] = field(default_factory=list)
    nothing_to_report: int = 0


def group_rows(table: Table, report: ReportSettings, overriding: Overriding) -> Grouping:
    """Rows that reach nobody are added to the table's `rejected` or `skipped`."""
    to, watched = table.index(report.to), list(map(table.index, report.skip_if_empty))
    result, addressing = Grouping(), Addressing(table, report, overriding)
    used: set[int] = set()
    empty: set[int] = set()
    rejected: dict[int, str] = {}
    for key, rows in _by_key(table, report).items():
        numbers = [row.number for row in rows]
        if watched and all(_is_empty(row.cells[index]) for row in rows for index in watched):
            result.nothing_to_report += 1
            table.skipped_groups[key] = "skip_if_empty"
            empty.update(numbers)
            continue
        entries = overriding.of_group(_entries(table.name, key, rows, to))
        if "@" in entries[0].to and not all(row.cells[to] for row in rows):
            table.refuse_placeholder(rows[0], table.index(report.group_by))
        result.entries += addressing.completed(entries, rows)
        # A directory that lists someone twice must not double their figures.
        result.groups[key] = list({row.number: row for row in rows}.values())
        if entries[0].problem or not entries[0].to:
            why = "conflicting addresses" if entries[0].problem else "no address"
            rejected.update(dict.fromkeys(numbers, f"{key!r} has {why}."))
        else:
            used.update(numbers)
    # A row that co-owners share counts once, as used if it reaches any of them.
    table.rejected += [(number, why) for number, why in rejected.items() if number not in used]
    table.skipped += [(number, "skip_if_empty") for number in empty - used - rejected.keys()]
    table.notes += _shared_addresses(result.entries)
    return result


def _by_key(table: Table, report: SourceSettings) -> dict[str, list[Row]]:
    index = table.index(report.group_by)
    by_address = index == table.index(report.to)
    groups: dict[str, list[Row]] = {}
    for row in table.rows:
        key = table.key_in(row, index)
        # Ids are case-sensitive, and addresses are not.
        groups.setdefault(key.lower() if by_address else key, []).append(row)
    return groups


def _is_empty(cell: str) -> bool:
    return not cell or set(read_amount(cell).readings.values()) == {0}


def _entries(source: str, key: str, rows: list[Row], to: int) -> list[Entry]:
    spellings: dict[str, int] = {}  # Each with the first row that has it.
    for row in rows:
        spellings.setdefault(row.cells[to], row.number)
    given = [(found, row) for cell, row in spellings.items() if (found := split_addresses(cell))]
    addresses, number = given[0] if given else ([""], rows[0].number)
    origin = f"{source}, row {number}"
    for others, other_number in given[1:]:
        if set(map(search_form, others)) != set(map(search_form, addresses)):
            both = f"{key!r}: {'; '.join(addresses)!r} and {'; '.join(others)!r}"
            problem = (
                f"The directory gives different addresses for {both}. To send each a report, "
                "set `group_by` to the directory's id column."
                if number == other_number
                else f"Rows {number} and {other_number} of {source} give different addresses for "
                f"{both}. Some rows may be someone else's. Make them agree; to reach several "
                "people, list all in one cell."
            )
            return [Entry(key, addresses[0], origin, problem)]
    return [Entry(key, address, origin) for address in addresses]


def _shared_addresses(entries: list[Entry]) -> Iterator[str]:
    first: dict[str, Entry] = {}
    for entry in entries:
        if "@" in entry.to and not (entry.problem or entry.is_copy):
            other = first.setdefault(search_form(entry.to), entry)
            if other is not entry:
                # Notes outlive pruned messages, so they name rows and not addresses.
                yield f"One address gets two reports: see {other.origin} and {entry.origin}."
