"""What the benchmarks share: measuring a process, scratch ledgers and printing a table."""

import os
import platform
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil
from rich import box
from rich.console import Console
from rich.table import Table

from tests.support.postgres import ThrowawayPostgres

SENDLEDGER = (sys.executable, "-m", "sendledger")
DATABASES = ("SQLite", "PostgreSQL")
TIME_LIMIT = 900


class Measured(NamedTuple):
    seconds: float
    megabytes: float  # The most that was resident at once, child processes included.


def measure(command: Sequence[str], cwd: Path, ok: Sequence[int] = (0,)) -> Measured:
    began, peak = time.perf_counter(), 0
    with (cwd / "output.log").open("w") as log:
        process = psutil.Popen(command, cwd=cwd, stdout=log, stderr=log, env=environment())
        while True:
            try:
                process.wait(0.05)
                break
            except psutil.TimeoutExpired:
                peak = max(peak, resident(process))
                if time.perf_counter() - began > TIME_LIMIT:
                    process.kill()
    if process.returncode not in ok:
        output = (cwd / "output.log").read_text()[-2000:]
        raise subprocess.SubprocessError(f"{command} ended with {process.returncode}:\n{output}")
    return Measured(time.perf_counter() - began, peak / 1e6)


def resident(process: psutil.Process) -> int:
    try:
        return sum(each.memory_info().rss for each in (process, *process.children(recursive=True)))
    except psutil.Error:
        return 0


def median(runs: Iterable[Measured]) -> Measured:
    return Measured(*map(statistics.median, zip(*runs, strict=True)))


def unwind_on_sigterm() -> None:
    """As on Ctrl-C, so that each `with` block ends its processes."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


def environment() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not name.startswith("SENDLEDGER_")}
    return kept | {"PYTHONPATH": str(Path(__file__).parent.parent)}


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="sendledger-bench-") as folder:
        yield Path(folder)


@contextmanager
def ledger(kind: str, folder: Path) -> Iterator[str]:
    """The URL of an empty database that makes its commits durable."""
    if kind == "SQLite":
        yield f"sqlite:///{folder}/ledger.db"
    else:
        with ThrowawayPostgres(durable=True) as server:
            yield server.create_database()


def show(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*columns, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*map(str, row))
    machine = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    Console(width=190, markup=False).print(f"{title} ({machine})", table)
