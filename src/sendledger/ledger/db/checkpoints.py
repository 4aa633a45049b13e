"""Keeping SQLite's commits quick while an open reader holds up its checkpoints.

SQLite tries a checkpoint after every commit until one succeeds, and each try sorts the whole log.
"""

import sqlite3
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

EVERY = 5
#: Pages in the log. SQLite's own default, and a length that it reaches only when it is held up.
USUAL, LONG = 1000, 10_000
_PAGE = 4096


def space_out(connection: Connection) -> None:
    """Call this after a commit. While the log stays long, only this tries a checkpoint."""
    if time.monotonic() < connection.info.get("checkpoint_at", 0):
        return
    connection.info["checkpoint_at"] = time.monotonic() + EVERY
    driver: Any = connection.connection.driver_connection
    with suppress(OSError, sqlite3.Error):  # The commit stands, as it does if SQLite's own fails.
        pages = done = 0
        if Path(f"{connection.engine.url.database}-wal").stat().st_size > LONG * _PAGE:
            [(_, pages, done)] = driver.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        if pages >= 0:  # Otherwise another connection is at it.
            automatic = USUAL if pages - done <= LONG else 0
            driver.execute(f"PRAGMA wal_autocheckpoint = {automatic}").fetchall()
