"""Work that every test would repeat with the same result, done once in each process of pytest.

A `sendledger` process that a test starts takes none of these shortcuts.
"""

import uuid
from collections import defaultdict
from functools import cache, wraps

import typer.testing
from jinja2 import BytecodeCache
from sqlalchemy import event

from sendledger.content import sources, templates
from sendledger.ledger import tables
from sendledger.ledger.db import dialects


class CompiledTemplates(BytecodeCache):
    """Jinja uses an entry only if the template's name, file and source are the same."""

    def __init__(self):
        self.entries = {}

    def load_bytecode(self, bucket):
        bucket.code = self.entries.get((bucket.key, bucket.checksum))

    def dump_bytecode(self, bucket):
        self.entries[bucket.key, bucket.checksum] = bucket.code


def compile_mail_once(patch):
    make_sandbox, compiled = templates.Sandbox, defaultdict(CompiledTemplates)

    def sharing(loader, *, words, **options):
        sandbox = make_sandbox(loader, words=words, **options)
        # Escaping and the formats of constants are compiled in. Translations are not.
        sandbox.bytecode_cache = compiled[frozenset(options.items())]
        return sandbox

    patch.setattr(templates, "Sandbox", sharing)
    patch.setattr(sources, "parse", cache(sources.parse))


def compile_sql_once(patch):
    """Each test has a ledger of its own, whose engine would compile every statement afresh."""
    make_engine, compiled, connected = dialects.make_engine, {}, {}

    def sharing(url, timeout):
        engine, driver = make_engine(url, timeout), url.drivername
        # The dialect is part of the cache's key. It is ready for use once it has connected.
        engine.dialect = connected.get(driver, engine.dialect)
        event.listen(engine, "engine_connect", lambda c: connected.setdefault(driver, c.dialect))
        engine.update_execution_options(compiled_cache=compiled)
        return engine

    patch.setattr(dialects, "make_engine", sharing)


def build_the_command_line_once(patch):
    """Typer's test runner would inspect every command again for each call."""
    patch.setattr(typer.testing, "_get_command", cache(typer.testing._get_command))


def copying(upgrade):
    """Like `schema.upgrade`, but an empty SQLite database gets what the first such one got."""
    statements = []

    @wraps(upgrade)
    def upgrade_or_copy(tx, schema_name):
        driver = tx.connection.connection.driver_connection
        if tx.dialect != "sqlite" or driver.execute("SELECT 1 FROM sqlite_master").fetchall():
            upgrade(tx, schema_name)
        elif statements:
            for statement in statements:
                driver.execute(statement)
            tx.execute(tables.ledger.update().values(id=uuid.uuid4().hex))
        else:
            upgrade(tx, schema_name)
            statements[:] = [
                each for each in driver.iterdump() if each not in ("BEGIN TRANSACTION;", "COMMIT;")
            ]

    return upgrade_or_copy
