"""The files that are made from a recipient's rows: a PDF, a CSV and a workbook."""

import datetime
import re
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path
from typing import Any

from sendledger.content.formats import filters
from sendledger.content.pdf import PdfTemplate, mentions, read_pdf_template
from sendledger.content.spreadsheet import csv_bytes
from sendledger.content.workbook import xlsx_bytes
from sendledger.core.errors import InputError
from sendledger.core.message import Attachment
from sendledger.reports.attachments import names
from sendledger.reports.plan import Plan
from sendledger.reports.roster import previous
from sendledger.reports.settings import ReportSettings
from sendledger.reports.sources.headers import require_column, snake_case
from sendledger.reports.statement import Statement

Cell = str | Decimal | datetime.date | None
Rows = Sequence[dict[str, Cell]]

THREADS, AHEAD = 2, 8

_ADDRESS_COLUMN = re.compile(r"(^|_)e_?mails?\d*(_|$)")


def pin(plan: Plan, report: ReportSettings, templates: Path) -> dict[str, Any]:
    """What `Attacher` needs, as JSON: the PDF's files, the tables' columns and the name."""
    pinned: dict[str, Any] = {}
    if "pdf" in report.attach:
        pinned["pdf"] = read_pdf_template(templates / report.template)
    for kind in ("csv", "xlsx"):
        if kind in report.attach:
            pinned[kind] = _table_columns(plan, report)
    if report.attach_name:
        names.check_fields(plan, report.attach_name)
        pinned["name"] = report.attach_name
    return pinned


def _table_columns(plan: Plan, report: ReportSettings) -> list[str]:
    if not report.attach_columns:
        if usual := [name for name in plan.shareable_columns if not _ADDRESS_COLUMN.search(name)]:
            return usual
        raise InputError(f"{plan.source} has only addresses. Choose columns with `attach_columns`.")
    columns = [snake_case(name) for name in report.attach_columns]
    for name in columns:
        require_column(plan.source, plan.columns, name, "attach_columns")
    return columns


class Attacher:
    """Makes the attachments that the plan has pinned."""

    def __init__(self, plan: Plan, rows_of: Callable[[str], Rows]) -> None:
        pinned = plan.pinned.get("attach", {})
        self._plan, self._pinned, self._rows_of = plan, pinned, rows_of
        self._pdfs = _Pdfs(plan, pinned["pdf"], rows_of) if "pdf" in pinned else None

    def attachments(self, group: str) -> tuple[Attachment, ...]:
        plan, files = self._plan, []
        stem = names.stem_for(plan, self._pinned.get("name"), group)
        if self._pdfs:
            files.append(Attachment(f"{stem}.pdf", self._pdfs.of(group), "application/pdf"))
        if columns := self._pinned.get("csv"):
            table = [columns, *self._cells(group, columns)]
            files.append(Attachment(f"{stem}.csv", csv_bytes(table, plan.locale), "text/csv"))
        if columns := self._pinned.get("xlsx"):
            book = xlsx_bytes(columns, self._cells(group, columns), plan.locale, plan.currency)
            files.append(Attachment(f"{stem}.xlsx", book))
        return tuple(files)

    def _cells(self, group: str, columns: list[str]) -> list[list[Cell]]:
        return [[row[name] for name in columns] for row in self._rows_of(group)]


class _Pdfs:
    """Typst releases the GIL, so the next groups' PDFs compile while this one is stored."""

    def __init__(self, plan: Plan, files: dict[str, str], rows_of: Callable[[str], Rows]) -> None:
        self._plan, self._files, self._rows_of = plan, files, rows_of
        self._filters = filters(plan.locale, plan.currency)
        self._has_statement = mentions(files, "data.statement")
        self._groups = list(plan.groups)
        self._positions = {group: position for position, group in enumerate(self._groups)}
        self._pool, self._thread = ThreadPoolExecutor(THREADS, "pdf"), threading.local()
        self._begun: dict[str, Future[bytes]] = {}
        self._previous = previous.by_group(plan)

    def of(self, group: str) -> bytes:
        start, begun = self._positions[group], self._begun
        # Compile ahead only for a caller that goes through the groups in order.
        in_order = group in begun or self._groups[start - 1] in begun
        self._begun = {
            each: begun.get(each) or self._pool.submit(self._compile, each)
            for each in self._groups[start : start + (AHEAD if in_order else 1)]
        }
        return self._begun[group].result()

    def _compile(self, group: str) -> bytes:
        if not hasattr(self._thread, "template"):
            self._thread.template = PdfTemplate(
                self._plan.template, self._files, self._plan.locale, self._plan.currency
            )
        template: PdfTemplate = self._thread.template
        data, last = self._data(self._rows_of(group), self._plan.date), self._previous(group)
        data["previous"] = last and self._data(last.rows, last.date) | {
            "totals": {name: self._both(total, "money") for name, total in last.totals.items()}
        }
        if self._has_statement:
            data["statement"] = self._statement(group)
        return template.render(data, self._plan.date)

    def _data(self, rows: Rows, date: datetime.date) -> dict[str, object]:
        plan = self._plan
        kinds = dict.fromkeys(plan.money, "money") | dict.fromkeys(plan.dates, "date")
        ready = [
            {**row, **{name: self._both(row[name], kind) for name, kind in kinds.items()}}
            for row in rows
        ]
        return {
            "rows": ready,
            "first": ready[0],
            "date": self._both(date, "date"),
            "totals": {name: self._both(_total(rows, name), "money") for name in plan.money},
        }

    def _statement(self, group: str) -> dict[str, object]:
        statement = Statement(self._rows_of(group), self._plan.pinned.get("statement"))
        return {
            "rows": self._data(statement.rows, self._plan.date)["rows"],
            "opening": self._both(statement.opening, "money"),
            "closing": self._both(statement.closing, "money"),
        }

    def _both(self, value: Cell, kind: str) -> dict[str, str | None]:
        """Give Typst the exact value and its text, as it has no locales or exact numbers."""
        exact = f"{value:f}" if isinstance(value, Decimal) else str(value or "")
        return {"value": exact or None, "text": self._filters[kind](value)}


def _total(rows: Rows, name: str) -> Decimal:
    return sum((cell for row in rows if isinstance(cell := row[name], Decimal)), Decimal(0))
