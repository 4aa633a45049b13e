"""What a claim and a worker's other queries read and write, counted in the database's own steps."""

import math
import re
from contextlib import contextmanager
from pathlib import Path

import pytest
from sqlalchemy import NullPool, create_engine, text

from sendledger import ledger
from sendledger.core.outcome import Accepted
from sendledger.core.setting_types import Limit
from sendledger.ledger.db.dialects import parse_url
from sendledger.ledger.maintenance import pruning
from sendledger.ledger.messages import bookmarks, reconcile
from sendledger.ledger.messages.claims import Capacity, Scope
from sendledger.ledger.messages.group_commit import GroupCommit
from sendledger.ledger.messages.results import Result
from sendledger.ledger.messages.snapshots import m
from sendledger.ledger.tables import messages, runs
from sendledger.testing import TestLedger
from tests.support.messages import email, enqueue

ENTRIES_READ = text("""
    SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid)) FROM pg_index
    WHERE indrelid = 'sendledger_messages'::regclass
""")


@pytest.fixture
def lasting_bookmarks(monkeypatch):
    monkeypatch.setattr(bookmarks, "PATIENCE", 1e9)
    monkeypatch.setattr(bookmarks, "LONGEST", 600)


@contextmanager
def counting(tx, steps):
    """Index entries on PostgreSQL, and tens of instructions on SQLite."""
    if tx.dialect == "postgresql":
        before = tx.execute(ENTRIES_READ).scalar()
        yield
        steps += range(int(tx.execute(ENTRIES_READ).scalar() - before))
    else:
        driver = tx.connection.connection.driver_connection
        driver.set_progress_handler(lambda: steps.append(1), 10)
        yield
        driver.set_progress_handler(None, 0)


def send(mail, total, **options):
    """Claims and accepts messages. Returns their `seq`, and the steps that the claim took."""
    context, steps = mail._wiring.context, []
    policies = context.policies, context.default_policy
    capacities = dict.fromkeys(context.policies, Capacity(total, total, math.inf))
    claiming = GroupCommit(*policies, capacities=capacities, **options)
    with context.database.write("send") as tx, counting(tx, steps):
        claiming.run(tx)
    with context.database.write("send") as tx:
        GroupCommit(*policies, [Result(c, Accepted("id")) for c in claiming.claims]).run(tx)
    return sorted(claim.seq for claim in claiming.claims), len(steps)


def change(mail, *which, **values):
    with mail._database.write() as tx:
        tx.execute(messages.update().where(*which).values(values))


def backlog(mail, total):
    enqueue(mail, total)
    change(mail, due_at=m.due_at - 1000 + m.seq)


def test_a_claim_by_run_reads_no_other_mail(mail):
    backlog(mail, 500)
    with mail._database.write() as tx:
        run = {"report": "daily", "revision": 1, "total": 0, "built": 0}
        run |= dict.fromkeys(("created_at", "due_at", "built_at"), tx.now)
        run |= dict.fromkeys(("expires_at", "open_until"), tx.now + 3600)
        tx.execute(runs.insert(), [run | {"id": n, "period": str(n)} for n in (1, 2, 3)])
    change(mail, run_id=2)
    change(mail, m.seq <= 2, run_id=1)
    change(mail, m.seq > 498, run_id=3)

    send(mail, 2, scope=Scope(run_id=4))  # A connection's first claim also reads the schema.
    last, behind_others = send(mail, 2, scope=Scope(run_id=3))
    first, at_the_front = send(mail, 2, scope=Scope(run_id=1))

    assert (first, last) == ([1, 2], [499, 500])
    assert behind_others < at_the_front + 20 < 250


def test_mail_for_another_key_is_stepped_over_once(mail, lasting_bookmarks):
    backlog(mail, 500)
    change(mail, m.seq <= 490, sealed_with="another key")

    (first, at_first), (second, afterwards) = send(mail, 2), send(mail, 2)

    assert first + second == [491, 492, 493, 494]
    assert afterwards < at_first - 200


def test_an_open_snapshot_does_not_make_claims_read_what_was_sent(postgres_url, lasting_bookmarks):
    engine = create_engine(parse_url(postgres_url), poolclass=NullPool)
    with TestLedger(database=postgres_url) as mail, engine.connect() as other:
        enqueue(mail, 300)  # All with one due time.
        other.execution_options(isolation_level="REPEATABLE READ").execute(text("SELECT 1"))
        steps = [send(mail, 20)[1] for _ in range(14)]
    assert 0 < steps[-1] <= steps[2] + 5


def entries_read(mail, work):
    steps = []
    with mail._database.write() as tx, counting(tx, steps):
        work(tx)
    return len(steps)


def test_pruning_and_polling_read_only_their_batch(postgres_url, lasting_bookmarks, monkeypatch):
    monkeypatch.setattr(pruning, "BATCH", 5)
    engine = create_engine(parse_url(postgres_url), poolclass=NullPool)
    with TestLedger(database=postgres_url) as mail, engine.connect() as other:
        enqueue(mail, 300)
        send(mail, 300)
        change(mail, finished_at=m.seq, poll_at=m.seq)
        assert entries_read(mail, lambda tx: pruning.bodies(tx, tx.now)) < 50

        other.execution_options(isolation_level="REPEATABLE READ").execute(text("SELECT 1"))
        change(mail, m.seq < 290, poll_at=None)
        found = []

        def poll(tx):
            due = reconcile.take_due(
                tx, "poll", mail.provider.name, Limit(100, 1), Scope(), most=2, patience=60
            )
            found.extend(each.seq for each in due)

        at_first, afterwards = entries_read(mail, poll), entries_read(mail, poll)
        assert sorted(found) == [290, 291, 292, 293]
        assert afterwards < 50 < at_first


def test_mail_that_appears_behind_a_bookmark_goes_soon(mail, lasting_bookmarks):
    backlog(mail, 9)
    change(mail, m.seq <= 2, sealed_with="another key")
    assert send(mail, 2)[0] == [3, 4]

    change(mail, m.seq == 1, sealed_with=None)
    assert send(mail, 2)[0] == [5, 6]
    mail.advance("11m")
    assert send(mail, 1)[0] == [1]

    assert send(mail, 2)[0] == [7, 8]
    change(mail, m.seq == 2, sealed_with=None)
    assert send(mail, 2)[0] == [2, 9]  # The backlog has run out.


def test_a_send_writes_to_no_index_of_ids(postgres_url):
    with TestLedger(database=postgres_url) as mail:
        first = mail.enqueue(email(), key="k")
        with mail._database.read() as tx:
            stored = "SELECT id, CAST(ctid AS text), CAST(xmax AS text) FROM sendledger_ids"
            before = tx.execute(text(stored)).all()
        mail.drain()
        with mail._database.read() as tx:
            assert tx.execute(text(stored)).all() == before == [(first.id, "(0,1)", "0")]
            indexes = "SELECT indexdef FROM pg_indexes WHERE tablename = 'sendledger_messages'"
            assert not [each for each in tx.execute(text(indexes)).scalars() if "(id" in each]
        assert not mail.enqueue(email(), key="k").created


def test_no_query_compares_the_column_of_ids():
    """On PostgreSQL it would read every message. `db/ids.py` has what to write instead."""
    compared = re.compile(r"\b(m|messages\.c)\.id(\.in_\(| ==)")
    files = Path(ledger.__file__).parent.rglob("*.py")
    assert [file.name for file in files if compared.search(file.read_text("utf-8"))] == ["ids.py"]
