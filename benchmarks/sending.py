"""sendledger beside PgQueuer, Celery, django-post-office and a bare loop.

python -m benchmarks.sending [http] [smtp] [kills] [history] [--rounds N] [--mails N] [--history N]

`history` needs about 15 GB of disk, and some 20 minutes to fill both databases in turn.
It exits with 1 if a sender failed. A missed target is only reported.
"""

import argparse
import sys
from collections.abc import Iterator
from functools import partial

from benchmarks import year
from benchmarks.harness import DATABASES, ledger, scratch, show, unwind_on_sigterm
from benchmarks.kills import KILLS, LATENCY, LEASE, killed
from benchmarks.provider import Record
from benchmarks.race import IN_FLIGHT, MAILS, lap
from benchmarks.results import (
    Laps,
    Speeds,
    Target,
    attempt,
    in_turn,
    ratio,
    show_speeds,
    show_targets,
)
from benchmarks.senders.bare import ON_OUR_CLIENT, bare
from benchmarks.senders.with_celery import celery
from benchmarks.senders.with_pgqueuer import AHEAD, pgqueuer
from benchmarks.senders.with_post_office import BATCH, post_office
from benchmarks.senders.with_sendledger import on_used_ledger, sendledger

PARTS = ("http", "smtp", "kills", "history")
OURS = {f"sendledger, {kind}": partial(sendledger, kind) for kind in DATABASES}
POST_OFFICE = "django-post-office"
PGQUEUER_AHEAD = f"PgQueuer, {AHEAD} taken"
PEERS = {
    "bare loop": bare,
    "bare loop, our client": partial(bare, script=ON_OUR_CLIENT),
    "PgQueuer": pgqueuer,
    PGQUEUER_AHEAD: partial(pgqueuer, taken=AHEAD),
    "Celery": celery,
    POST_OFFICE: post_office,
}

# For each latency, the multiples of a peer's speed to reach. The second for PgQueuer is an aim.
HTTP_TARGETS = {
    0: (
        ("PgQueuer", 1.6),
        ("PgQueuer", 2),
        (PGQUEUER_AHEAD, 1.25),
        ("Celery", 5),
        ("bare loop", 0.7),
    ),
    0.05: (("bare loop", 0.95),),
}
FEW_CONNECTIONS = 5  # The default of both senders.
SMTP_TARGETS = {IN_FLIGHT: 3, FEW_CONNECTIONS: 1.5}
HISTORY_TARGET = 0.95


class Races:
    def __init__(self, mails: int, rounds: int, finished: int) -> None:
        self.mails, self.rounds, self.finished = mails, rounds, finished
        self.targets: list[Target] = []
        self.has_failed = False

    def http(self) -> None:
        for latency, targets in HTTP_TARGETS.items():
            race = f"HTTP, {1000 * latency:g} ms"
            laps = {
                name: partial(lap, sender, latency, self.mails)
                for name, sender in (OURS | PEERS).items()
            }
            title = f"{race}, {IN_FLIGHT} in flight, {self.mails:,} mails"
            speeds = self.time(title, laps, list(PEERS))
            self.targets += [
                Target(race, name, peer, least, ratio(speeds, name, peer))
                for peer, least in targets
                for name in OURS
            ]

    def smtp(self) -> None:
        senders = OURS | {POST_OFFICE: post_office}
        for connections, mails in (
            (IN_FLIGHT, self.mails),
            (FEW_CONNECTIONS, min(self.mails, 2000)),
        ):
            race, least = f"SMTP, {connections} connections", SMTP_TARGETS[connections]
            laps = {
                name: partial(lap, partial(sender, in_flight=connections), 0, mails, smtp=True)
                for name, sender in senders.items()
            }
            speeds = self.time(f"{race}, 0 ms, {mails:,} mails", laps, [POST_OFFICE])
            self.targets += [
                Target(race, name, POST_OFFICE, least, ratio(speeds, name, POST_OFFICE))
                for name in OURS
            ]

    def history(self) -> None:
        per_day = -(-self.finished // year.DAYS)  # A longer history would be pruned in the race.
        finished, empty = f"{year.DAYS * per_day:,} finished", "empty ledger"
        for kind, (name, sender) in zip(DATABASES, OURS.items(), strict=True):
            with scratch() as folder, ledger(kind, folder) as url:
                print(f"  Filling {kind} with {finished} messages ...", file=sys.stderr)
                year.fill(url, per_day=per_day)
                laps = {
                    empty: partial(lap, sender, 0, self.mails),
                    finished: partial(lap, partial(on_used_ledger, url), 0, self.mails),
                }
                speeds = self.time(f"{name}, HTTP, 0 ms, {self.mails:,} mails", laps, [empty])
            measured = ratio(speeds, finished, empty)
            self.targets.append(Target(finished, name, empty, HISTORY_TARGET, measured))

    def kills(self) -> None:
        """Run once. The bare loop is left out: it stores nothing to resume from."""
        leased = OURS | {"PgQueuer": pgqueuer, "Celery": celery}
        senders = {name: partial(sender, lease=LEASE) for name, sender in leased.items()}
        # It records a batch only at its end, so large batches repeat more than its default, 100.
        for batch in (BATCH, 100):
            senders[f"{POST_OFFICE}, batches of {batch:,}"] = partial(post_office, batch=batch)
        records = {
            name: attempt(name, partial(killed, sender, self.mails))
            for name, sender in senders.items()
        }
        self.has_failed |= None in records.values()
        show(
            f"{KILLS} SIGKILLs, {self.mails:,} mails, {1000 * LATENCY:g} ms, leases of {LEASE} s",
            ("Sender", "Lost", "Duplicates", "Repeats stopped by an idempotency key"),
            self.kill_rows(records),
        )
        print("Only sendledger sends such a key. A peer's task could be written to send one too.\n")

    def kill_rows(self, records: dict[str, Record | None]) -> Iterator[tuple[object, ...]]:
        for name, record in records.items():
            if record:
                yield name, self.mails - record.recipients, record.duplicates, record.replays
            else:
                yield name, "failed"

    def time(self, title: str, laps: Laps, peers: list[str]) -> Speeds:
        speeds = in_turn(laps, self.rounds)
        self.has_failed |= None in speeds.values()
        show_speeds(f"{title}, median of {self.rounds}", speeds, peers)
        return speeds


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("give 1 or more")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; default: all")
    parser.add_argument("--rounds", type=positive, default=3)
    parser.add_argument("--mails", type=positive, default=MAILS)
    parser.add_argument("--history", type=positive, default=10_000_000, help="finished messages")
    asked = parser.parse_args()
    if unknown := set(asked.parts) - set(PARTS):
        parser.error(f"no part is called {unknown.pop()!r}; choose from {', '.join(PARTS)}")
    unwind_on_sigterm()
    races = Races(asked.mails, asked.rounds, asked.history)
    for part in asked.parts or PARTS:
        getattr(races, part)()
    if races.targets:
        show_targets(races.targets)
    return int(races.has_failed)


if __name__ == "__main__":
    sys.exit(main())
