import sqlite3
from contextlib import closing
from pathlib import Path

from sqlalchemy import text

from sendledger.ledger.db import checkpoints
from sendledger.ledger.db.database import Database


def test_commits_try_no_checkpoint_while_a_reader_holds_it_up(sqlite_url, monkeypatch):
    def write(size):
        with database.write() as tx:
            tx.execute(text("INSERT INTO filler VALUES (zeroblob(:size))"), {"size": size})
            return tx.execute(text("PRAGMA wal_autocheckpoint")).scalar()

    monkeypatch.setattr(checkpoints, "EVERY", 0)
    monkeypatch.setattr(checkpoints, "LONG", 100)
    with closing(Database(sqlite_url)) as database:
        with database.write() as tx:
            tx.execute(text("CREATE TABLE filler (data)"))
        with closing(sqlite3.connect(database.name)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM filler").fetchall()
            assert [write(1_000_000), write(1)] == [checkpoints.USUAL, 0]
            before = Path(database.name).stat().st_size
        assert [write(1), write(1)] == [0, checkpoints.USUAL]
        assert Path(database.name).stat().st_size > before + 900_000
