"""Sustained sending with retention on: the speed and the database's size, minute by minute.

python -m benchmarks.steady [--database KIND] [--minutes N] [--mails N] [--open writer|snapshot]

Each minute a batch falls due at once, and one worker, which is never restarted, sends it. Bodies
and detail are kept for five minutes, so the size levels off after about eight. From then on it
grows by the rows that keep the keys, which are never pruned.
"""

import argparse
import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from sqlalchemy import NullPool, create_engine

from benchmarks.harness import DATABASES, ledger, scratch, show, unwind_on_sigterm
from benchmarks.provider import provider
from benchmarks.race import BODY, SUBJECT, running, until_reached
from benchmarks.senders.with_sendledger import on_ledger
from benchmarks.sending import positive
from sendledger import Email, SendLedger
from sendledger.ledger.db.dialects import parse_url

RETENTION = '[retention]\nbodies = "5m"\ndetail = "5m"\n'
_SIZES = {
    "sqlite": "SELECT tbl_name, sum(pgsize) FROM dbstat('main', 1) JOIN sqlite_master USING (name) "
    "GROUP BY 1",
    "postgresql": "SELECT relname, pg_total_relation_size(relid) FROM pg_stat_user_tables",
}


@contextmanager
def open_transaction(url: str, kind: str) -> Iterator[None]:
    """An application's, left idle after it has inserted a row or taken a snapshot."""
    engine = create_engine(parse_url(url), isolation_level="AUTOCOMMIT", poolclass=NullPool)
    with engine.connect() as connection:
        is_plain = kind == "writer" or connection.dialect.name == "sqlite"
        connection.exec_driver_sql("BEGIN" if is_plain else "BEGIN ISOLATION LEVEL REPEATABLE READ")
        connection.exec_driver_sql(
            "INSERT INTO sendledger_outbox (key) VALUES ('never committed')"
            if kind == "writer"
            else "SELECT count(*) FROM sendledger_outbox"
        ).close()
        yield
        connection.exec_driver_sql("ROLLBACK")


def sizes(url: str, folder: Path) -> tuple[dict[str, int], int]:
    """The bytes of each table with its indexes, and those on disk, with SQLite's log."""
    with create_engine(parse_url(url), poolclass=NullPool).connect() as connection:
        tables = dict(connection.exec_driver_sql(_SIZES[connection.dialect.name]).all())
    files = sum(file.stat().st_size for file in folder.glob("ledger.db*"))
    return tables, files or sum(tables.values())


def sustain(kind: str, asked: argparse.Namespace) -> None:
    rows, samples = [], []
    with (
        scratch() as folder,
        provider(0) as judge,
        ledger(kind, folder) as url,
        on_ledger(url, folder, judge.url, (), RETENTION) as command,
        running(command, folder) as worker,
        closing(SendLedger.from_config(folder / "sendledger.toml")) as mail,
        ExitStack() as held,
    ):
        due = time.time()
        for minute in range(asked.minutes):
            if asked.open and minute == asked.open_at:
                held.enter_context(open_transaction(url, asked.open))
            if minute == asked.open_at + asked.open_for:
                held.close()
            due = max(due + asked.minute, time.time() + asked.minute / 2)
            addresses = (f"owner{minute}-{n}@example.com" for n in range(asked.mails))
            mail.enqueue_many(
                ((to, Email(to=to, subject=SUBJECT, text=BODY)) for to in addresses),
                send_at=datetime.fromtimestamp(due, UTC),
            )
            is_late = time.time() > due  # Enqueueing then counts against the speed.
            time.sleep(max(0, due - time.time()))
            until_reached(judge, (minute + 1) * asked.mails, worker, folder, pause=0.05)
            speed = asked.mails / (time.time() - due)
            tables, on_disk = sizes(url, folder)
            samples.append(tables)
            is_open = asked.open and 0 <= minute - asked.open_at < asked.open_for
            notes = [f"open {asked.open}"] * bool(is_open) + ["enqueued late"] * is_late
            rows.append((minute + 1, f"{speed:,.0f}", f"{on_disk / 1e6:,.1f}", ", ".join(notes)))
            print(" ", kind, *rows[-1], flush=True)
        duplicates = judge.record().duplicates
    title = f"{kind}, {asked.mails:,} mails every {asked.minute} s, {duplicates} duplicates"
    show(title, ("Minute", "Mails/s", "MB", ""), rows)
    show_growth(samples, asked.mails)


def show_growth(samples: list[dict[str, int]], mails: int) -> None:
    first, *later = samples[-4:]
    if later:
        last = later[-1]
        rows = [
            (name, f"{size / 1e6:,.1f}", round((size - first[name]) / len(later) / mails))
            for name, size in sorted(last.items(), key=lambda each: -each[1])
            if size != first[name] or size > 1e6
        ]
        show(f"The last {len(later)} minutes", ("Table", "MB", "Growth, bytes a mail"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--database", choices=DATABASES, help="default: both")
    parser.add_argument("--minutes", type=positive, default=25)
    parser.add_argument("--minute", type=positive, default=60, help="seconds, for a short try")
    parser.add_argument("--mails", type=positive, default=16_000, help="in each minute")
    parser.add_argument("--open", choices=("writer", "snapshot"), help="another transaction")
    parser.add_argument("--open-at", type=positive, default=10, help="after this minute")
    parser.add_argument("--open-for", type=positive, default=10, help="minutes")
    asked = parser.parse_args()
    unwind_on_sigterm()
    logging.getLogger("sendledger").setLevel(logging.ERROR)
    for kind in [asked.database] if asked.database else DATABASES:
        if kind == "SQLite" and asked.open == "writer":
            print("SQLite has one writer at a time, so an open one stops all sending. Skipped.")
        else:
            sustain(kind, asked)


if __name__ == "__main__":
    main()
