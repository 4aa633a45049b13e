"""Finding a table's header under its titles, and naming its columns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import zip_longest

from sendledger.core.errors import InputError
from sendledger.core.text import suggestion
from sendledger.reports.sources.delimited import Row

MAX_TITLE_ROWS = 100
MAX_COLUMNS = 1000


def snake_case(header: str) -> str:
    """`Owner Email`, ` OWNER  EMAIL ` and `OwnerEmail` are all `owner_email`."""
    text = re.sub(r"['’]", "", unicodedata.normalize("NFKC", header))
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text).lower()
    kept = (char if unicodedata.category(char)[0] in "LMN" else " " for char in text)
    return "_".join("".join(kept).split())


def find_header(
    name: str,
    rows: Sequence[Row],
    wanted: Mapping[str, str],
    height: int = 1,
    hints: Collection[str] = (),
) -> tuple[int, list[str]]:
    """The header's index and column names.

    `wanted` maps a column to the setting that names it. `hints` are columns that may be there.
    """
    if not rows:
        raise InputError(f"{name} is empty. It needs a header row, and rows under it.")
    top = rows[: MAX_TITLE_ROWS + 1]
    widest = max(sum(map(bool, row.cells)) for row in top)
    best, best_score, header = 0, (-1, 0, False), rows[0]
    for index, row in enumerate(top):
        if len(row.cells) > MAX_COLUMNS:
            raise InputError(f"{name}, row {row.number}: It has over {MAX_COLUMNS:,} columns.")
        filled = sum(map(bool, row.cells))
        if height > 1 and filled < 2:  # A title is not the upper half of a header.
            continue
        stacked = zip_longest(*(each.cells for each in rows[index : index + height]), fillvalue="")
        cells = [" ".join(filter(None, parts)) for parts in stacked]
        names = {*_column_names(cells), *map(snake_case, cells)}
        score = (len(names & wanted.keys()), len(names.intersection(hints)), 2 * filled > widest)
        if score > best_score:
            best, best_score, header = index, score, Row(row.number, cells)
        if wanted and score[0] == len(wanted) and (filled > 1 or widest == 1):
            break
    columns = _column_names(header.cells)
    for column, setting in wanted.items():
        if column not in columns:
            raise _no_such_column(name, header, column, setting)
    return best, columns


def require_column(source: str, columns: Collection[str], column: str, setting: str) -> None:
    if column not in columns:
        hint = suggestion(column, columns)
        raise InputError(f"{source} has no column {column!r}, which `{setting}` names. {hint}")


def column_label(index: int) -> str:
    """The letters above a column in a spreadsheet."""
    return (column_label(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def _column_names(cells: list[str]) -> list[str]:
    """A repeated name is numbered each time, so that nobody gets one of the two by chance."""
    plain = [snake_case(cell) or f"column_{number}" for number, cell in enumerate(cells, 1)]
    times, taken, names = Counter(plain), set(plain), []
    for name in plain:
        if times[name] > 1:
            numbered = (f"{name}_{number}" for number in range(1, 2 * len(plain)))
            name = next(each for each in numbered if each not in taken)
            taken.add(name)
        names.append(name)
    return names


def _no_such_column(name: str, header: Row, column: str, setting: str) -> InputError:
    twins = [column_label(i) for i, cell in enumerate(header.cells) if snake_case(cell) == column]
    if twins:
        return InputError(
            f"{name}, row {header.number}: Columns {' and '.join(twins)} are each called "
            f"{column!r}, which `{setting}` names. Rename one, or choose with '{column}_1'."
        )
    return InputError(
        f"{name}, row {header.number}: There is no column {column!r}, which `{setting}` names. "
        f"{suggestion(column, _column_names(header.cells))}"
    )
