"""Extending roles' rights to the tables that an upgrade adds on PostgreSQL."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import product

from sqlalchemy import text

from sendledger.ledger import tables
from sendledger.ledger.db.ids import ids
from sendledger.ledger.db.transaction import Transaction

# A null list of rights means that the owner has them all. The grantee 0 is everyone.
_RIGHTS = text("""
    SELECT c.relname, a.privilege_type,
        CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
    FROM unnest(CAST(:names AS text[])) AS name
    JOIN pg_class c ON c.oid = to_regclass(name),
    LATERAL (
        SELECT coalesce(c.relacl, acldefault('r', c.relowner)) AS acl
        UNION ALL
        SELECT attacl FROM pg_attribute WHERE attrelid = c.oid AND name = :by_column
    ) AS lists,
    aclexplode(lists.acl) AS a
""")
_RIGHTS_ON_ID = text("""
    SELECT a.privilege_type,
        CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
    FROM pg_attribute, aclexplode(attacl) AS a
    WHERE attrelid = to_regclass(:table) AND attname = 'id'
""")
# What a repeated key is now compared with: the columns of `repeats.First`.
_TO_REPEAT_A_KEY = (
    "SELECT (send_at, tags, metadata, lifetime, rescheduled_to, created_at, due_at, started_at)"
)
# Locking a row takes the right to update some column. None of these lets a role read a file.
_TO_SHARE_FILES = ("INSERT", "SELECT (digest)", "UPDATE (id)")
_SEQUENCES = text("""
    SELECT pg_get_serial_sequence(:table, attname) FROM pg_attribute
    WHERE attrelid = to_regclass(:table) AND attnum > 0 AND NOT attisdropped
""")


@contextmanager
def carried_over(tx: Transaction) -> Iterator[None]:
    """A role that had a right on every table gets it on the new ones too.

    One that could enqueue may also add labels, terms and files, as enqueueing now does, and one
    that could change messages may write their events. No other right is passed on, since reading
    the messages is no reason to read uploads or sessions. Their ids have the rights that they have.
    """
    before = _rights(tx) if tx.dialect == "postgresql" else {}
    yield
    if not before:
        return
    # The ledger's own row is the one table that an application may well have been denied.
    everywhere = set.intersection(*(had for t, had in before.items() if t != tables.ledger.name))
    enqueueing = {each for each in before[tables.recipients.name] if each[0] == "INSERT"}
    changing = [role for right, role in before[tables.messages.name] if right == "UPDATE"]
    more = {
        ids.name: before[tables.messages.name],
        **dict.fromkeys((tables.new_labels.name, tables.message_terms.name), enqueueing),
        tables.files.name: set(product(_TO_SHARE_FILES, (role for _, role in enqueueing))),
        tables.file_uses.name: enqueueing,
        tables.subscriptions.name: set(product(["SELECT"], changing)),
        tables.events.name: set(product(["SELECT", "INSERT", "DELETE"], changing)),
    }
    for table, has in _rights(tx).items():
        if table not in before:
            _grant(tx, table, (everywhere | more.get(table, set())) - has)
    if ids.name not in before:
        _extend_column_rights(tx, before[tables.messages.name])


def _extend_column_rights(tx: Transaction, on_table: set[tuple[str, str]]) -> None:
    """For roles that had a right on only some columns of the messages, the id among them."""
    messages = tables.messages.name
    on_id = {(right, role) for right, role in tx.execute(_RIGHTS_ON_ID, {"table": messages})}
    on_id -= on_table
    _grant(tx, ids.name, on_id)
    inserting = {role for right, role in on_id | on_table if right == "INSERT"}
    more = {"INSERT": "INSERT", "SELECT": _TO_REPEAT_A_KEY}
    _grant(tx, messages, [(more[r], role) for r, role in on_id if r in more and role in inserting])


def _rights(tx: Transaction) -> dict[str, set[tuple[str, str]]]:
    """Each privilege and the role that has it, for each of the ledger's tables that exists."""
    given = {"names": [*tables.metadata.tables, ids.name], "by_column": tables.recipients.name}
    found: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for table, privilege, role in tx.execute(_RIGHTS, given):
        found[table].add((privilege, role))
    return found


def _grant(tx: Transaction, table: str, rights: Collection[tuple[str, str]]) -> None:
    sequences = list(filter(None, tx.execute(_SEQUENCES, {"table": table}).scalars()))
    for privilege, role in rights:  # PostgreSQL has quoted the role's name.
        statements = [f"GRANT {privilege} ON {table} TO {role}"]
        if privilege == "INSERT":
            statements += [f"GRANT USAGE ON SEQUENCE {each} TO {role}" for each in sequences]
        for each in statements:
            tx.connection.exec_driver_sql(each, execution_options={"no_parameters": True})
