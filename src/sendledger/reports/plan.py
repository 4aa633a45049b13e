"""A run's plan: who gets which rows, pinned with all that is needed to render them."""

import datetime
import hashlib
import json
import zlib
from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any, Self

from sendledger.content.templates import Template, read_template
from sendledger.core.errors import InputError
from sendledger.reports.addressing import address_columns
from sendledger.reports.entry import Entry
from sendledger.reports.grouping import group_rows
from sendledger.reports.overriding import Overriding
from sendledger.reports.settings import ReportSettings
from sendledger.reports.sources.delimited import Row
from sendledger.reports.sources.headers import snake_case
from sendledger.reports.sources.loading import load_table
from sendledger.reports.sources.readers.files import Fetch, from_disk

FORMAT = 1
LISTED_ROWS = 200


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Needs neither files nor settings, so a build can resume after both have changed."""

    name: str
    date: datetime.date
    entries: list[Entry] = field(repr=False)
    source: str
    columns: list[str]
    #: Those of `columns` that are not a directory's. A plan of an earlier release does not say.
    own_columns: list[str] | None = None
    address_columns: list[str] = field(default_factory=list)  # `to`, `cc`, `bcc` and `reply_to`.
    money: list[str]
    dates: list[str] = field(default_factory=list)  # Their cells hold ISO text, or nothing.
    groups: dict[str, list[Row]] = field(repr=False)
    skipped: list[tuple[int, str]]  # Row number, and what it is or which setting skips it.
    template: str
    template_sources: dict[str, str] = field(repr=False)
    locale: str
    currency: str
    sender: str | None
    reply_to: str | None
    rejected: list[tuple[int, str]] = field(default_factory=list)  # Row number, and why.
    nothing_to_report: int = 0  # Groups left out on purpose; their rows are among `skipped`.
    notes: list[str] = field(default_factory=list)  # Worth a look, but no reason to stop.
    approval_reasons: list[str] = field(default_factory=list)  # Found in the files themselves.
    #: Groups that the source has but a setting leaves out, each with that setting's name.
    skipped_groups: dict[str, str] = field(default_factory=dict, repr=False)
    #: By slot, whether the source still has the address that an override replaces.
    overrides_used: dict[str, bool] = field(default_factory=dict, repr=False)
    source_digest: str | None = None
    rows_digest: str | None = None  # Of the rows of data alone.
    modified_at: float | None = None
    as_of: datetime.date | None = None  # The date that the source says it is for.
    #: What else the build needs, as JSON, under the name of the setting that asks for it.
    pinned: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def template_digest(self) -> str:
        """Changes with any file that the template uses."""
        pinned = json.dumps(self.template_sources, sort_keys=True)
        return hashlib.sha256(pinned.encode()).hexdigest()

    @property
    def shareable_columns(self) -> list[str]:
        """What may leave in whole rows unless the user chooses: a directory's may be private."""
        own = self.columns if self.own_columns is None else self.own_columns
        return [name for name in own if name not in self.address_columns]

    @property
    def accounting(self) -> dict[str, Any]:
        """Count every row as used, skipped or rejected. Only the lists are cut short."""
        rejected = {number for number, _ in self.rejected}
        used = {row.number for rows in self.groups.values() for row in rows} - rejected
        return {
            "source": self.source,
            "used": len(used),
            "skipped": dict(Counter(why for _, why in self.skipped)),
            "rejected": len(rejected),
            "skipped_rows": self.skipped[:LISTED_ROWS],
            "rejected_rows": self.rejected[:LISTED_ROWS],
            "noted": len(self.notes),
            "notes": self.notes[:LISTED_ROWS],
        }

    def totals(self, group: str | None = None) -> dict[str, Decimal]:
        """Each money column's sum, for one group or for all."""
        if group is None:  # Co-owners' groups share rows.
            rows = list({row.number: row for each in self.groups.values() for row in each}.values())
        else:
            rows = self.groups[group]
        indexes = {name: self.columns.index(name) for name in self.money}
        return {
            name: sum((Decimal(row.cells[index] or 0) for row in rows), Decimal(0))
            for name, index in indexes.items()
        }

    def to_bytes(self) -> bytes:
        """Compressed JSON."""
        entries = [each.as_json() for each in self.entries]
        values = vars(self) | {"format": FORMAT, "date": self.date.isoformat(), "entries": entries}
        values["as_of"] = self.as_of and self.as_of.isoformat()
        return zlib.compress(json.dumps(values, separators=(",", ":")).encode())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """The plan that `to_bytes` stored."""
        values = json.loads(zlib.decompress(data))
        if values.pop("format") != FORMAT:
            raise InputError("A newer sendledger planned this run. Upgrade to continue it.")
        values.update(
            date=datetime.date.fromisoformat(values["date"]),
            as_of=values["as_of"] and datetime.date.fromisoformat(values["as_of"]),
            rejected=[tuple(each) for each in values["rejected"]],
            entries=list(map(Entry.from_json, values["entries"])),
            groups={key: [Row(*row) for row in rows] for key, rows in values["groups"].items()},
            skipped=[tuple(each) for each in values["skipped"]],
        )
        return cls(**values)


def make_plan(
    name: str,
    report: ReportSettings,
    templates: Path,
    date: datetime.date,
    overriding: Overriding | None = None,
    fetch: Fetch = from_disk,
) -> Plan:
    """Read the source and the template. Entries follow the order of the source."""
    sources = read_template(templates / report.template)
    template = Template(f"{templates.name}/{report.template}", sources)
    named = [*address_columns(report), *report.columns_for_attachments]
    table = load_table(report, date, report.cell_checks, named, fetch)
    overriding = overriding or Overriding()
    grouping = group_rows(table, report, overriding)
    return Plan(
        name=name,
        date=date,
        entries=grouping.entries,
        source=table.name,
        columns=table.columns,
        own_columns=table.own_columns,
        address_columns=address_columns(report),
        money=list(dict.fromkeys(map(snake_case, report.money))),
        dates=list(dict.fromkeys(map(snake_case, report.dates))),
        groups=grouping.groups,
        skipped=sorted(table.skipped),
        rejected=sorted(table.rejected),
        nothing_to_report=grouping.nothing_to_report,
        notes=table.notes,
        approval_reasons=table.approval_reasons,
        skipped_groups={
            key: why for key, why in table.skipped_groups.items() if key not in grouping.groups
        },
        overrides_used=overriding.used,
        source_digest=table.digest,
        rows_digest=table.rows_digest,
        modified_at=table.modified_at,
        as_of=table.as_of,
        template=template.name,
        template_sources=sources,
        locale=report.locale,
        currency=report.currency,
        sender=report.sender,
        reply_to=report.reply_to if "@" in (report.reply_to or "") else None,
    )
