"""The send loop's statements bypass SQLAlchemy, and must behave as if they had not."""

from contextlib import closing, suppress

import pytest
from sqlalchemy import exc, text

from sendledger import LedgerUnavailable
from sendledger.core.provider_health import Health
from sendledger.ledger.db.database import Database
from sendledger.ledger.shared import provider_health
from sendledger.ledger.tables import watermarks
from tests.support.messages import email, enqueue, states

WATERMARK = watermarks.insert().inline().values(name="private words", at=1)
WATERMARKS = watermarks.select()


@pytest.fixture
def database(database_url):
    with closing(Database(database_url)) as database:
        yield database


@pytest.fixture
def on_postgres(postgres_url):
    with closing(Database(postgres_url)) as database:
        yield database


def prepared(database):
    with database.write("send") as tx:
        assert provider_health.load(tx, "main") == Health()
        return tx.execute(text("SELECT name FROM pg_prepared_statements")).scalars().all()


def test_a_statement_is_prepared_once_and_outlasts_a_rollback(on_postgres):
    names = prepared(on_postgres)
    assert len(names) == 2  # The other one begins the transaction.
    with suppress(ZeroDivisionError), on_postgres.write("send"):
        raise ZeroDivisionError
    assert prepared(on_postgres) == names


@pytest.mark.parametrize(
    "change",
    [
        "DEALLOCATE ALL",
        "ALTER TABLE sendledger_providers ALTER probes TYPE bigint",
        "SELECT pg_terminate_backend(pg_backend_pid())",
    ],
)
def test_a_prepared_statement_that_is_lost_or_outdated_is_made_again(on_postgres, change):
    assert prepared(on_postgres)
    with suppress(LedgerUnavailable), on_postgres.write("send") as tx:
        tx.execute(text(change))
    with suppress(LedgerUnavailable):
        prepared(on_postgres)
    assert prepared(on_postgres)


def test_a_commit_that_the_server_turns_into_a_rollback_is_an_error(on_postgres):
    with pytest.raises(LedgerUnavailable, match="rolled back"), on_postgres.write("send") as tx:
        tx.run(WATERMARK)
        with suppress(exc.IntegrityError):
            tx.run(WATERMARK)


def test_a_broken_constraint_is_no_outage_and_undoes_the_transaction(database):
    with pytest.raises(exc.IntegrityError), database.write("send") as tx:
        tx.run(WATERMARK)
        tx.run(WATERMARK)
    with database.write("send") as tx:
        assert tx.execute(watermarks.select()).all() == []


def test_a_deferred_statement_is_seen_by_the_next_and_ends_with_its_transaction(database):
    awkward = "it's \\ '); -- $1 %s é"
    with database.write("send") as tx:
        tx.defer(WATERMARK, name=awkward)
        assert [tuple(row) for row in tx.run(WATERMARKS)] == [(awkward, 1)]
        tx.defer(WATERMARK, name="second")
        assert len(tx.execute(WATERMARKS).all()) == 2
        tx.defer(WATERMARK, name="with the commit")
    with suppress(ZeroDivisionError), database.write("send") as tx:
        tx.defer(WATERMARK, name="rolled back")
        raise ZeroDivisionError
    with pytest.raises(exc.IntegrityError), database.write("send") as tx:
        tx.defer(WATERMARK, name="before a failure")
        tx.defer(WATERMARK, name="second")
    with database.write("send") as tx:
        assert {name for name, _ in tx.run(WATERMARKS)} == {awkward, "second", "with the commit"}


def test_a_full_sqlite_file_is_an_outage_that_quotes_nothing(sqlite_url):
    large = watermarks.insert().inline().values(name="private words" * 50_000, at=1)
    with (
        closing(Database(sqlite_url)) as database,
        pytest.raises(LedgerUnavailable, match="full") as raised,
        database.write("send") as tx,
    ):
        tx.execute(text("PRAGMA max_page_count = 1"))
        tx.run(large)
    assert "private" not in str(raised.value)


def test_a_schema_whose_name_needs_quoting_is_used(postgres_url):
    with closing(Database(postgres_url, schema_name="My-Mail")) as database:
        with database.write("send") as tx:
            tx.run(WATERMARK)
        with database.read() as tx:
            assert tx.execute(text('SELECT at FROM "My-Mail".sendledger_marks')).scalar() == 1


def test_a_provider_is_told_true_or_false_of_sealing(mail):
    enqueue(mail, 1)
    mail.enqueue(email(), key="secret", sealed=True)
    mail.drain()
    assert states(mail) == {"sent": 2}
    assert sorted(repr(call.sealed) for call in mail.provider.calls) == ["False", "True"]
