"""What reaches the provider when a sender gets SIGKILL ten times in mid-run."""

import time
from pathlib import Path

import psutil

from benchmarks.harness import scratch
from benchmarks.provider import Provider, Record, provider
from benchmarks.race import Sender, addresses, running, stopped, until_reached

KILLS = 10
LATENCY = 0.05  # So that each kill finds calls in flight.
LEASE = 4  # Longer than a live worker holds any mail, or it would cause duplicates of its own.


def killed(sender: Sender, count: int) -> Record:
    """The kills are evenly spaced over the recipients, and a new worker follows each at once."""
    with (
        scratch() as folder,
        provider(LATENCY) as judge,
        sender(folder, judge.url, addresses(count)) as command,
    ):
        for kill in range(1, KILLS + 1):
            before = judge.record().recipients
            if before == count:
                raise ValueError(f"{count} mails were too few for {KILLS} kills. Give more.")
            goal = max(before + 1, count * kill // (KILLS + 1))
            with running(command, folder) as worker:
                until_reached(judge, goal, worker, folder, pause=0.01)
        with running(command, folder) as worker:
            return once_quiet(judge, count, worker, folder)


def once_quiet(judge: Provider, count: int, worker: psutil.Popen, folder: Path) -> Record:
    """Second copies come only after a lease has lapsed. Missing mail is given longer still."""
    record, since = judge.record(), time.monotonic()
    while time.monotonic() - since < LEASE * (3 if record.recipients == count else 10):
        time.sleep(0.2)
        if record != (record := judge.record()):
            since = time.monotonic()
        if worker.poll():
            raise stopped(folder, f"ended with {worker.returncode}")
        if record.duplicates + record.replays > 10 * count:
            raise stopped(folder, "keeps repeating its calls")
    return record
