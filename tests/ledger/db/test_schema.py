import subprocess
import sys

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import inspect, text

from sendledger import LedgerUnavailable, SettingsError, WrongDatabase
from sendledger.ledger import tables
from sendledger.ledger.db import schema
from sendledger.ledger.db.database import Database
from sendledger.testing import TestLedger
from tests.support.messages import email
from tests.support.ports import free_port


@pytest.fixture
def database(database_url):
    database = Database(database_url)
    yield database
    database.close()


def test_the_migrations_add_up_to_the_schema(database):
    with database.read() as tx:
        options = {"version_table": schema.VERSION_TABLE}
        context = MigrationContext.configure(tx.connection, opts=options)
        differences = compare_metadata(context, tables.metadata)
        if tx.dialect == "sqlite":  # It has no identity columns, which older Alembic overlooks.
            identity = ("modify_default", None, "sendledger_outbox", "id")
            differences = [each for each in differences if each[0][:4] != identity]
        else:  # Its ids are unique in a table of their own.
            moved = {(change, each.name) for change, each in differences[:2]}
            assert moved == {
                ("remove_table", "sendledger_ids"),
                ("add_constraint", "sendledger_messages_id_key"),
            }
            differences = differences[2:]
        assert differences == []
        names = inspect(tx.connection).get_table_names()
    assert all(name.startswith("sendledger_") for name in names)
    assert ScriptDirectory(str(schema.MIGRATIONS)).get_current_head() == schema.VERSION


def test_processes_that_start_together_set_up_one_ledger(database_url):
    code = (
        "import sys, alembic.command; from sendledger.ledger.db.database import Database; "
        "database = Database(sys.argv[1]); print(flush=True); input(); print(database.open())"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    started = [
        subprocess.Popen([sys.executable, "-c", code, database_url], **pipes) for _ in "abcd"
    ]
    for process in started:
        process.stdout.readline()
    for process in started:
        print(file=process.stdin, flush=True)
    ids = {process.communicate(timeout=60)[0].strip() for process in started}
    assert [process.returncode for process in started] == [0] * 4
    assert [len(id) for id in ids] == [32]


def test_a_newer_schema_is_refused(database, database_url):
    with database.write() as tx:
        tx.execute(text("UPDATE sendledger_migrations SET version_num = '9999'"))
    with pytest.raises(WrongDatabase, match=r"schema 9999.*Upgrade sendledger"):
        Database(database_url).open()


def test_the_tables_can_have_a_schema_of_their_own(postgres_url):
    with TestLedger(database=postgres_url, database_schema="mail") as mail:
        mail.enqueue(email(), key="k")
        mail.drain()
        mail.assert_sent()
        with mail._database.read() as tx:
            assert inspect(tx.connection).get_table_names("public") == []


def test_the_schema_can_be_renamed(postgres_url):
    with TestLedger(database=postgres_url, database_schema="mail") as mail:
        mail.enqueue(email(), key="old")
        with mail._database.write() as tx:
            tx.execute(text("ALTER SCHEMA mail RENAME TO post"))
    with TestLedger(database=postgres_url, database_schema="post") as mail:
        assert [mail.enqueue(email(), key=key).created for key in ("old", "new")] == [False, True]
        with mail._database.write() as tx:
            tx.execute(text("SET LOCAL search_path = shop"))
            tx.execute(text("CREATE TEMP TABLE sendledger_ids (id text, seq bigint)"))
            assert mail.enqueue(email(), key="within", within=tx.connection).created
            assert tx.execute(text("SHOW search_path")).scalar() == "shop"
            assert tx.execute(text("SELECT count(*) FROM post.sendledger_ids")).scalar() == 3


def test_a_database_that_is_down_is_named_without_its_password():
    pytest.importorskip("psycopg")
    with pytest.raises(LedgerUnavailable, match=r"127\.0\.0\.1") as raised:
        Database(f"postgresql://app:hunter2@127.0.0.1:{free_port()}/app").open()
    assert "hunter2" not in str(raised.value)


def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    (file := tmp_path / "notes.db").write_text("not a database, " * 100)
    with pytest.raises(LedgerUnavailable, match="not a database"):
        Database(f"sqlite:///{file}").open()
    assert file.read_text() == "not a database, " * 100


@pytest.mark.parametrize("url", ["mysql://localhost/app", "sqlite://", "ledger.db"])
def test_an_unusable_url_is_answered_with_examples(url):
    with pytest.raises(SettingsError, match=r"sqlite:///sendledger\.db"):
        Database(url)


@pytest.mark.parametrize("also", ["", ", sendledger_ids"])
def test_a_ledger_that_an_applications_tests_have_emptied_forgets_its_ids(postgres_url, also):
    with TestLedger(database=postgres_url) as mail:
        mail.enqueue(email(), key="k")
        with mail._database.write() as tx:
            emptied = "sendledger_messages, sendledger_contents, sendledger_recipients"
            tx.execute(text(f"TRUNCATE {emptied}{also} CASCADE"))
        assert mail.enqueue(email(), key="k").created
