"""Rendering a plan's entry as an email, or naming the row and cell on which the template fails."""

import datetime
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import partial
from typing import Any

from sendledger.content.styles import inline_styles
from sendledger.content.templates import Rendered, Template, TemplateError
from sendledger.core.errors import InputError
from sendledger.core.message import Email
from sendledger.reports.attachments.attacher import Attacher, Cell
from sendledger.reports.entry import Entry
from sendledger.reports.plan import Plan
from sendledger.reports.roster import previous
from sendledger.reports.sources.delimited import Row
from sendledger.reports.statement import Statement

NO_EXTRA: Mapping[str, object] = {"summary": None, "correction": False, "unsubscribe_url": None}


class Renderer:
    """Compiles the plan's template once."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.make_template = partial(
            Template,
            plan.template,
            plan.template_sources,
            locale=plan.locale,
            currency=plan.currency,
            all_images=True,
        )
        self._template = self.make_template()
        self._attacher = Attacher(plan, partial(_rows_of, plan))

    def render(
        self,
        entry: Entry,
        extra: Mapping[str, object] = NO_EXTRA,
        inline: Callable[[str], str] = inline_styles,
        rendered: Rendered | None = None,
    ) -> Email:
        """`rendered` is what the template has already made of this entry's `context`."""
        plan = self._plan
        try:
            attached = self._attacher.attachments(entry.group)
        except InputError as error:
            raise InputError(f"{error} (While rendering {entry.origin}.)") from None
        rendered = rendered or self._rendered(entry, extra, inline)
        return Email(
            to=entry.to,
            subject=rendered.subject,
            text=rendered.text,
            html=rendered.html,
            sender=plan.sender,
            cc=entry.cc,
            bcc=entry.bcc,
            reply_to=entry.reply_to or plan.reply_to or (),
            attachments=rendered.attachments + attached,
        )

    def context(self, entry: Entry, extra: Mapping[str, object]) -> dict[str, Any]:
        """The template is handed a fresh copy of this group's rows, and nothing of the others."""
        plan = self._plan
        rows = _rows_of(plan, entry.group)
        return {
            "rows": rows,
            "first": rows[0],
            "date": plan.date,
            "statement": Statement(rows, plan.pinned.get("statement")),
            **NO_EXTRA,
            "previous": previous.of_entry(plan, entry, rows),
            **extra,
        }

    def _rendered(
        self, entry: Entry, extra: Mapping[str, object], inline: Callable[[str], str]
    ) -> Rendered:
        context = self.context(entry, extra)
        try:
            return self._template.render(context, inline)
        except TemplateError as error:
            rows = context["rows"]
            origin = self._failing_cell(entry, rows, error) or self._failing_row(entry, rows, error)
            raise InputError(f"{error} (While rendering {origin}.)") from None

    def _failing_cell(
        self, entry: Entry, rows: list[dict[str, Cell]], error: TemplateError
    ) -> str | None:
        """The cell that holds the value at fault. Of several, the one that the tag points to."""
        if error.bad is None:
            return None
        plan, value = self._plan, error.bad.value
        in_scope = {id(each) for name, each in error.variables.items() if name != "first"}
        words = re.findall(r"\w+", error.code)
        found = [
            (
                words.index(column) if column in words else len(words),
                id(named) not in in_scope,
                row.number,
                column,
            )
            for named, row in zip(rows, plan.groups[entry.group], strict=True)
            for column, cell in named.items()
            if cell is value and (cell or column in words)
        ]
        if not found:
            return None
        *_, number, column = min(found)
        joined = "" if column in (plan.own_columns or plan.columns) else " (from the directory)"
        held = f"holds {str(value)[:40]!r}" if value else "is blank"
        return f"{plan.source}, row {number}, column {column}{joined}, which {held}"

    def _failing_row(self, entry: Entry, rows: list[dict[str, Cell]], error: TemplateError) -> str:
        """The row that a loop had reached or, outside a loop, the entry's own."""
        in_scope = {id(value) for name, value in error.variables.items() if name != "first"}
        for named, row in zip(rows, self._plan.groups[entry.group], strict=True):
            if id(named) in in_scope:
                return f"{self._plan.source}, row {row.number}"
        return entry.origin


def _rows_of(plan: Plan, group: str) -> list[dict[str, Cell]]:
    return [_named(plan, row) for row in plan.groups[group]]


def _named(plan: Plan, row: Row) -> dict[str, Cell]:
    texts = dict(zip(plan.columns, row.cells, strict=True))
    cells: dict[str, Cell] = dict(texts)
    for column in plan.money:
        cells[column] = Decimal(text) if (text := texts[column]) else None
    for column in plan.dates:
        cells[column] = datetime.date.fromisoformat(text) if (text := texts[column]) else None
    return cells
