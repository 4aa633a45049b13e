"""Keeping what was made from a report's files for a few minutes, while a person looks through it.

Only pages use what is kept. Approving and building always read the files again.
"""

import threading
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar, get_args

from sendledger.core.period import Period
from sendledger.ledger.shared import audit
from sendledger.reports.runs import Reports
from sendledger.reports.sources.origin import File

T = TypeVar("T")
Kind = Literal["draft", "correction", "comparison"]

#: In seconds. This is all that limits the age of a query's rows, or of a folder of packets.
LIFETIME = 300
_KEPT = 4
_ACTIONS_SEARCHED = 50


class _Kept(NamedTuple):
    stamp: object
    until: float
    value: Any


class Readings:
    def __init__(self, reports: Reports) -> None:
        self.reports = reports
        self._kept: dict[Hashable, _Kept] = {}
        # A page and its frame ask at once, and must not both read a large file.
        self._locks = {key: threading.Lock() for key in product(reports.settings, get_args(Kind))}
        self._keeping = threading.Lock()

    def get(
        self,
        name: str,
        period: Period,
        kind: Kind,
        make: Callable[[], T],
        serves: Callable[[T], bool],
    ) -> T:
        """What `make` gave before, if it `serves` and nothing is known to have changed since."""
        self.reports.report(name)
        key = name, period, kind
        with self._locks[name, kind]:
            stamp, now = self._stamp(name, period), self._now
            kept = self._kept.get(key)
            if kept and kept.stamp == stamp and now < kept.until and serves(kept.value):
                value: T = kept.value
                return value
            self._keep(key, None)
            value = make()
            self._keep(key, _Kept(stamp, self._now + LIFETIME, value))
            return value

    def _keep(self, key: Hashable, new: _Kept | None) -> None:
        with self._keeping:
            now = self._now
            others = [(k, v) for k, v in self._kept.items() if k != key and now < v.until]
            self._kept = dict(others[1 - _KEPT :]) | ({key: new} if new else {})

    def _stamp(self, name: str, period: Period) -> object:
        """Changes with the source, the template, and any action, such as an upload."""
        report, date = self.reports.report(name), self.reports.periods(name).date_of(period)
        origins = [report.source, report.directory and report.directory.source]
        files = [File(path=each) if isinstance(each, Path) else each for each in origins]
        paths = [each.path_on(date) for each in files if isinstance(each, File)]
        paths += sorted((self.reports.templates / report.template).rglob("*"))
        with self.reports.context.database.read() as tx:
            actions = audit.recent(tx, limit=_ACTIONS_SEARCHED)
        last = next((each for each in actions if each.action != "test"), None)
        return last, [(path, _version(path)) for path in paths]

    @property
    def _now(self) -> float:
        return time.monotonic() + self.reports.context.database.clock.offset


def _version(path: Path) -> object:
    with suppress(OSError):
        found = path.stat()
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
    return None
