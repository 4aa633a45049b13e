"""Where SQLite and PostgreSQL differ, each difference with its reason."""

import sqlite3
import time
from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Engine,
    Subquery,
    Table,
    column,
    create_engine,
    event,
    make_url,
    text,
)
from sqlalchemy.exc import ArgumentError
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.visitors import InternalTraversal
from sqlalchemy.types import TypeEngine

from sendledger.core.errors import LedgerUnavailable, SettingsError
from sendledger.ledger.db import checkpoints, direct
from sendledger.ledger.db.postgres_url import for_psycopg

if TYPE_CHECKING:  # A process loads only the dialect of its own database.
    from sqlalchemy.dialects import postgresql, sqlite

    Insert = postgresql.Insert | sqlite.Insert

Dialect = Literal["sqlite", "postgresql"]

POSTGRES_NOW = "CAST(extract(epoch FROM clock_timestamp()) AS float8)"

_SQLITE_PRAGMAS = (
    "fullfsync = ON",  # On macOS, a plain fsync leaves the data in the drive's cache.
    "journal_mode = WAL",
    "synchronous = FULL",
    "secure_delete = FAST",
    # The log grows while any reader stays open, and would otherwise keep that size.
    "journal_size_limit = 16777216",
)

# Every setting is local to the transaction, which keeps it safe behind PgBouncer.
_POSTGRES_SETTINGS = (
    # A frozen process must not keep its row locks.
    "set_config('idle_in_transaction_session_timeout', '{milliseconds}', true)",
    # A session that waits for a lock does not notice that we gave up, and would keep its place.
    "set_config('lock_timeout', '{later}', true)",
    # An attempt must be on disk before its call starts, or a crash could erase the record of it.
    "CASE current_setting('synchronous_commit') WHEN 'off' "
    "THEN set_config('synchronous_commit', 'on', true) END",
    "set_config('jit', 'off', true)",
    # State and reason are correlated, so the planner expects too few rows and scans once for each.
    "set_config('enable_seqscan', 'off', true)",
)
# A queue goes from empty to full faster than statistics follow, and the planner then scans or
# sorts all of it for each claim. Every statement of a writer has an index made for it.
_POSTGRES_INDEXES_ONLY = tuple(
    f"set_config('enable_{plan}', 'off', true)"
    for plan in ("bitmapscan", "hashjoin", "mergejoin", "sort")
)
# Otherwise PostgreSQL replans a prepared statement each time if its LIMIT is a parameter.
_POSTGRES_PLAN_ONCE = ("set_config('plan_cache_mode', 'force_generic_plan', true)",)

#: `send` is a write by the send loop.
Purpose = Literal["read", "write", "send"]
_POSTGRES_FOR: dict[Purpose, str] = {
    "read": ", ".join(_POSTGRES_SETTINGS),
    "write": ", ".join(_POSTGRES_SETTINGS + _POSTGRES_INDEXES_ONLY),
    "send": ", ".join(_POSTGRES_SETTINGS + _POSTGRES_INDEXES_ONLY + _POSTGRES_PLAN_ONCE),
}


def parse_url(database: str) -> URL:
    """The application may name its own driver; the ledger's connections always use ours."""
    try:
        url = make_url(database)
    except (ArgumentError, ValueError):
        url = URL.create("")
    backend = url.get_backend_name()
    if backend in ("postgresql", "postgres"):
        return for_psycopg(url)
    if backend == "sqlite" and url.database not in (None, "", ":memory:"):
        return url.set(drivername="sqlite")
    raise SettingsError(
        '`database` must be a file such as "sqlite:///sendledger.db", or a server such as '
        '"postgresql://user:password@host/name".'
    )


def make_engine(url: URL, timeout: float) -> Engine:
    common: dict[str, Any] = {"hide_parameters": True, "max_overflow": 15, "pool_timeout": timeout}
    if url.drivername == "sqlite":
        return _sqlite_engine(url, timeout, common)
    try:
        return create_engine(
            url,
            isolation_level="READ COMMITTED",
            connect_args={
                "connect_timeout": max(2, int(timeout)),
                "client_encoding": "utf8",
                "prepare_threshold": None,  # They do not survive PgBouncer's transaction pooling.
            },
            **common,
        )
    except ImportError:
        raise SettingsError(
            "PostgreSQL needs its driver. Install it with: pip install 'sendledger[postgres]'"
        ) from None


def _sqlite_engine(url: URL, timeout: float, options: dict[str, Any]) -> Engine:
    if sqlite3.sqlite_version_info < (3, 35):
        raise SettingsError(
            f"The ledger needs SQLite 3.35 or newer; this Python has {sqlite3.sqlite_version}. "
            "Use a newer Python build, or PostgreSQL."
        )
    engine = create_engine(url, connect_args={"isolation_level": None, "timeout": 0}, **options)

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        for pragma in _SQLITE_PRAGMAS:
            _when_unlocked(connection.execute, f"PRAGMA {pragma}", timeout)

    return engine


def has_wal_reset_bug(version: tuple[int, int, int]) -> bool:
    """The fixed releases are those of https://sqlite.org/wal.html#walresetbug."""
    back_ports = {(3, 44): (3, 44, 6), (3, 50): (3, 50, 7)}
    return version < back_ports.get(version[:2], (3, 51, 3))


def _when_unlocked(execute: Callable[[str], object], sql: str, timeout: float) -> None:
    """Retry each millisecond. SQLite's own handler sleeps up to 100 ms and loses to bulk writes."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            execute(sql)
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
            if time.monotonic() > deadline:
                raise LedgerUnavailable(
                    f"The SQLite ledger stayed locked for {timeout:g} s. "
                    "Look for a process that keeps a write transaction open. "
                    "If that is an upgrade of the ledger, try again when it has ended."
                ) from None
            time.sleep(0.001)


def begin(connection: Connection, purpose: Purpose, timeout: float) -> float:
    """Start a transaction, and return the database's time."""
    if purpose == "read" and connection.dialect.name == "postgresql":
        # One snapshot, as on SQLite, so that counts made by several statements add up.
        connection.execution_options(isolation_level="REPEATABLE READ")
    connection.begin()
    if connection.dialect.name == "sqlite":
        raw: Any = connection.connection.driver_connection
        # Lock now: a reader that starts to write fails at once if another has written since.
        if purpose != "read":
            _when_unlocked(raw.execute, "BEGIN IMMEDIATE", timeout)
        else:
            raw.execute("BEGIN")
            _when_unlocked(raw.execute, "PRAGMA schema_version", timeout)
        return time.time()
    milliseconds = int(timeout * 1000)
    settings = _POSTGRES_FOR[purpose].format(milliseconds=milliseconds, later=milliseconds + 1000)
    sql = f"SELECT {POSTGRES_NOW}, {settings}"
    if purpose != "send":
        return float(connection.exec_driver_sql(sql).scalar_one())
    [(now, *_)] = direct.begin(connection, sql)
    return float(now)


def commit(connection: Connection, purpose: Purpose) -> None:
    if purpose == "send" and connection.dialect.name == "postgresql":
        direct.run_script(connection, "COMMIT")
    connection.commit()
    if purpose != "read" and connection.dialect.name == "sqlite":
        checkpoints.space_out(connection)


class Implied(ColumnElement[bool]):
    """A partial index's condition, in a query whose other conditions imply it.

    SQLite uses the index only if it is repeated. PostgreSQL proves it for itself, and would count
    a repeat as a second filter, expect almost no rows, and choose a join that is quadratic.
    """

    inherit_cache = True
    _traverse_internals = [("sql", InternalTraversal.dp_string)]  # noqa: RUF012

    def __init__(self, sql: str) -> None:
        self.sql = sql


@compiles(Implied)
def _spell_implied(element: Implied, compiler: SQLCompiler, **_: Any) -> str:
    return element.sql if compiler.dialect.name == "sqlite" else "true"


def insert(dialect: Dialect, table: Table) -> "Insert":
    """Both spell ON CONFLICT alike, but SQLAlchemy has a class for each."""
    statement: Insert = import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    return statement


def given_rows(dialect: Dialect, /, **types: type[TypeEngine[Any]]) -> Subquery:
    """The parameter `rows`, a JSON array of arrays, as a table: one statement for a whole group."""
    if dialect == "sqlite":
        fields = [f"json_extract(value, '$[{n}]') AS \"{name}\"" for n, name in enumerate(types)]
        source = "json_each(:rows)"
    else:
        spelling = import_module("sqlalchemy.dialects.postgresql").dialect
        fields = [
            f'CAST(value ->> {n} AS {kind().compile(spelling())}) AS "{name}"'
            for n, (name, kind) in enumerate(types.items())
        ]
        source = "jsonb_array_elements(CAST(CAST(:rows AS text) AS jsonb))"
    query = text(f"SELECT {', '.join(fields)} FROM {source}")
    return query.columns(*(column(name, kind) for name, kind in types.items())).subquery("given")
