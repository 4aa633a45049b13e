"""The send loop's statements, handed straight to the driver.

A group commit shares the GIL with the calls in flight, and has to wait each time that it releases
it. SQLAlchemy and psycopg would double its CPU time and release the GIL five times a statement.
libpq's blocking calls release it once, and a statement that gives no rows can be deferred, so that
it shares a round trip with the next one.
"""

import sqlite3
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import orjson
from sqlalchemy import CompoundSelect, Connection, Select, exc
from sqlalchemy.dialects import registry

Rows = list[Any]

_SUCCEEDED = (1, 2)  # PGRES_COMMAND_OK and PGRES_TUPLES_OK.
#: Only a new connection mends these: an error of libpq's own, which has no SQLSTATE, and a prepared
#: statement that is gone, whose name is taken, or whose columns a migration has changed.
_NEEDS_NEW_CONNECTION = (None, "26000", "42P05", "0A000")


class _Compiled(NamedTuple):
    sql: str
    defaults: list[tuple[str, Any]]  # A name and its value for each placeholder, in order.
    is_json: bool


def run(
    connection: Connection,
    statement: Any,
    parameters: Mapping[str, Any],
    schema_name: str | None,
    *,
    defer: bool = False,
) -> Rows:
    """Run a statement and return its rows. It must be a constant, as its compiled form is cached.

    On SQLite a SELECT gives no blobs, and its floats have 15 digits: times are good to 10 µs.
    """
    sql, defaults, is_json = _compiled(statement, connection.dialect.name, schema_name)
    values = [parameters.get(name, default) for name, default in defaults]
    if connection.dialect.name == "postgresql":
        return _on_postgres(connection, sql, values, defer=defer)
    driver: Any = connection.connection.driver_connection
    try:
        rows: Rows = driver.execute(sql, values).fetchall()
    except sqlite3.Error as error:
        raise exc.DBAPIError.instance(sql, None, error, sqlite3.Error) from None
    return orjson.loads(rows[0][0]) if is_json else rows


def run_script(connection: Connection, sql: str) -> Rows:
    """Run plain statements in one round trip to PostgreSQL. Returns the last one's rows."""
    return _on_postgres(connection, sql, None)


def begin(connection: Connection, sql: str) -> Rows:
    """Begin with this query, and forget what a transaction that failed had deferred."""
    connection.info["deferred"] = ["BEGIN ISOLATION LEVEL READ COMMITTED"]
    return _on_postgres(connection, sql, [])


def flush(connection: Connection) -> None:
    """Call this before anything else uses the connection."""
    if connection.info.get("deferred"):
        run_script(connection, "")


@cache
def _compiled(statement: Any, dialect: str, schema_name: str | None) -> _Compiled:
    spelling: Any = registry.load("sqlite" if dialect == "sqlite" else "postgresql.psycopg")
    compiled: Any = statement.compile(
        dialect=spelling(paramstyle="qmark" if dialect == "sqlite" else "numeric_dollar"),
        schema_translate_map={None: schema_name} if schema_name else None,
        render_schema_translate=bool(schema_name),
    )
    sql = str(compiled)
    is_json = dialect == "sqlite" and isinstance(statement, Select | CompoundSelect)
    if is_json:  # sqlite3 releases the GIL for every cell, so fetch all rows as one cell.
        names = ", ".join(f"c{n}" for n in range(len(statement.selected_columns)))
        rows = f"json_group_array(json_array({names}))"
        sql = f"WITH found({names}) AS ({sql}) SELECT {rows} FROM found"
    defaults = [(name, compiled.binds[name].value) for name in compiled.positiontup]
    return _Compiled(sql, defaults, is_json)


def _on_postgres(
    connection: Connection, sql: str, values: list[Any] | None, *, defer: bool = False
) -> Rows:
    import psycopg

    driver: Any = connection.connection.driver_connection
    try:
        names, deferred = _prepared(connection, driver), connection.info.setdefault("deferred", [])
        if values is not None and names is not None and (defer or deferred):
            deferred.append(_as_script(driver, names, sql, values))
            if defer:
                return []
            script, values = "; ".join(deferred), None
        else:
            script, values = "; ".join([*deferred, sql]), None if deferred else values
        deferred.clear()
        result = _call(driver, names, script, values)
    except psycopg.Error as error:
        if is_lost := driver.closed or error.sqlstate in _NEEDS_NEW_CONNECTION:
            connection.invalidate()
        raise exc.DBAPIError.instance(
            sql, None, error, psycopg.Error, connection_invalidated=is_lost
        ) from None
    if not result.ntuples:
        return []
    reader = psycopg.adapt.Transformer(driver)
    reader.set_pgresult(result)
    return reader.load_rows(0, result.ntuples, tuple)


def _prepared(connection: Connection, driver: Any) -> dict[str, bytes] | None:
    """Return the names of this connection's prepared statements, keyed by their SQL.

    Returns None behind a pooler, where they would not last. A pooler reports a made-up pid.
    """
    if "prepared" not in connection.info:
        pid = _call(driver, None, "SELECT pg_backend_pid()", None).get_value(0, 0)
        connection.info["prepared"] = {} if int(pid) == driver.info.backend_pid else None
    names: dict[str, bytes] | None = connection.info["prepared"]
    return names


def _call(driver: Any, names: dict[str, bytes] | None, sql: str, values: list[Any] | None) -> Any:
    libpq = driver.pgconn
    if values is None:
        result = _checked(libpq.exec_(sql.encode()))
        if result.command_status == b"ROLLBACK":  # How COMMIT "succeeds" after an error.
            from psycopg.errors import InFailedSqlTransaction

            raise InFailedSqlTransaction("the transaction was rolled back after an error")
        return result
    texts = [None if value is None else str(value).encode() for value in values]
    if names is None:
        return _checked(libpq.exec_params(sql.encode(), texts, result_format=1))
    return _checked(libpq.exec_prepared(_name(libpq, names, sql), texts, result_format=1))


def _as_script(driver: Any, names: dict[str, bytes], sql: str, values: list[Any]) -> str:
    from psycopg.pq import Escaping

    quote = Escaping(driver.pgconn).escape_literal
    given = b", ".join(b"NULL" if v is None else quote(str(v).encode()) for v in values)
    call = b"EXECUTE " + _name(driver.pgconn, names, sql)
    return (b"%s(%s)" % (call, given) if values else call).decode()


def _name(libpq: Any, names: dict[str, bytes], sql: str) -> bytes:
    if sql not in names:
        name = f"sendledger_{len(names)}".encode()
        _checked(libpq.prepare(name, sql.encode()))
        names[sql] = name
    return names[sql]


def _checked(result: Any) -> Any:
    if result.status in _SUCCEEDED:
        return result
    from psycopg.errors import error_from_result

    raise error_from_result(result)
