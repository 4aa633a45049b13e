"""Attachments' names: filled in from a row, and safe to save on any system."""

import datetime
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace

from sendledger.core.errors import InputError
from sendledger.core.message import Attachment
from sendledger.core.text import one_line
from sendledger.reports.attachments.patterns import FIELD, Field, folded
from sendledger.reports.plan import Plan
from sendledger.reports.sources.headers import require_column

MAX_STEM_BYTES = 200

_FORBIDDEN = re.compile(r'[<>:"/\\|?*]')
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)
_OUR_ENDING = re.compile(r"\.(pdf|csv|xlsx)$", re.IGNORECASE)


def check_field(plan: Plan, field: Field, setting: str) -> None:
    require_column(plan.source, plan.columns, field.column, setting)
    if field.format and field.column not in plan.dates:
        raise InputError(
            f"`{setting}` gives {field.column!r} a format, which only a date can have. "
            "Remove it, or list the column in `dates`."
        )


def text_of(field: Field, cell: str) -> str:
    is_date = cell and field.format
    return format(datetime.date.fromisoformat(cell), field.format) if is_date else cell


def check_fields(plan: Plan, name: str) -> None:
    for field in map(Field.of, FIELD.finditer(name)):
        if field.column != "date":
            check_field(plan, field, "attach_name")


def stem_for(plan: Plan, name: str | None, group: str) -> str:
    """`attach_name`, filled in from the group's first row."""

    def fill(found: re.Match[str]) -> str:
        field = Field.of(found)
        if field.column == "date":
            return format(plan.date, field.format)
        return text_of(field, plan.groups[group][0].cells[plan.columns.index(field.column)])

    filled = name and _safe(FIELD.sub(fill, _OUR_ENDING.sub("", name)))
    return filled or f"{plan.name}-{plan.date}"


def name_of(path: str) -> str:
    stem, ending = posixpath.splitext(posixpath.basename(path))
    return ".".join(filter(None, [_safe(stem) or "file", _safe(ending)[:10]]))


def unique(files: Iterable[Attachment]) -> Iterator[Attachment]:
    """Number repeated names, so that saving one file does not overwrite another."""
    taken: set[str] = set()
    for file in files:
        (stem, ending), name, number = posixpath.splitext(file.filename), file.filename, 1
        while folded(name) in taken:
            name = f"{stem} ({(number := number + 1)}){ending}"
        taken.add(folded(name))
        yield replace(file, filename=name)


def printable(text: str) -> str:
    """A name on disk may hold line breaks, or bytes that are not text."""
    return one_line(text.encode(errors="replace").decode())


def _safe(text: str) -> str:
    # Invisible characters can reverse the text that follows, and so disguise an extension.
    seen = "".join(each for each in printable(text) if unicodedata.category(each) != "Cf")
    stem = _FORBIDDEN.sub("-", unicodedata.normalize("NFC", seen))
    stem = stem.encode()[:MAX_STEM_BYTES].decode(errors="ignore").strip(" .")
    return f"_{stem}" if _DEVICE.match(stem) else stem
