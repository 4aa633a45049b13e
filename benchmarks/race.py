"""Timing one sender: the same mails, the same provider, the same number in flight."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.harness import environment, resident, scratch
from benchmarks.provider import Provider, provider

MAILS = 8000
IN_FLIGHT = 100
PATIENCE = 60  # Seconds without a new recipient, after which a sender has failed.
SENDER = "reports@example.com"
SUBJECT = "Your statement"
BODY = ("Rent was received for this unit on the first day of the month.\n" * 64)[:4000]

#: Given a folder, a provider's URL and addresses: enqueues, and yields the worker's command.
Sender = Callable[[Path, str, Sequence[str]], AbstractContextManager[Sequence[str]]]


class Lap(NamedTuple):
    per_second: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.per_second:,.0f} mails/s, {self.megabytes:.0f} MB"


def addresses(count: int = MAILS) -> list[str]:
    return [f"owner{number}@example.com" for number in range(count)]


def mail_to(address: str) -> dict[str, object]:
    return {"from": SENDER, "to": [address], "subject": SUBJECT, "text": BODY}


def lap(sender: Sender, latency: float, count: int = MAILS, *, smtp: bool = False) -> Lap:
    """Timed by the provider, so that neither enqueueing nor start-up counts."""
    with (
        scratch() as folder,
        provider(latency) as judge,
        sender(folder, judge.smtp_url if smtp else judge.url, addresses(count)) as command,
        running(command, folder) as worker,
    ):
        peak = until_reached(judge, count, worker, folder)
        # Lets it record its last calls, since a ledger may be used again.
        with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
            worker.terminate()
            worker.wait(10)
        return Lap(count / judge.record().seconds, peak / 1e6)


def until_reached(
    judge: Provider, count: int, worker: psutil.Popen, folder: Path, pause: float = 0.2
) -> int:
    """Returns the worker's peak memory in bytes."""
    peak, sampled_at, reached, deadline = 0, 0.0, 0, time.monotonic() + PATIENCE
    while True:
        has_ended = worker.poll() is not None
        if time.monotonic() > sampled_at + 0.1:  # Finding its children is slow.
            peak, sampled_at = max(peak, resident(worker)), time.monotonic()
        if reached < (reached := judge.record().recipients):
            deadline = time.monotonic() + PATIENCE
        if reached >= count:
            return peak
        if has_ended or time.monotonic() > deadline:
            raise stopped(folder, f"{'ended' if has_ended else 'stalled'} at {reached} of {count}")
        time.sleep(pause)


def stopped(folder: Path, how: str) -> subprocess.SubprocessError:
    output = (folder / "output.log").read_text()[-2000:]
    return subprocess.SubprocessError(f"The worker {how}. Its last output:\n{output}")


@contextmanager
def running(command: Sequence[str], folder: Path) -> Iterator[psutil.Popen]:
    """It ends with SIGKILL, its children too."""
    with (folder / "output.log").open("a") as log:
        worker = psutil.Popen(
            command, cwd=folder, stdout=log, stderr=log, env=environment(), process_group=0
        )
    try:
        yield worker
    finally:
        with suppress(ProcessLookupError):
            os.killpg(worker.pid, signal.SIGKILL)
        worker.wait(30)
