"""Deleting the copies of files that are not needed, and recording what goes to the store.

An enqueue holds a lock on the copy that it relies on. So a copy is locked first, and only a later
statement asks whether it is used. All of this takes turns under one lock that no enqueue needs.
"""

import hashlib
import secrets
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, and_, func, or_, select, text

from sendledger.core.message import UNFINISHED_STATES
from sendledger.ledger.db.database import Database
from sendledger.ledger.db.dialects import insert
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.maintenance.pruning import delete_batch
from sendledger.ledger.messages.snapshots import OLDEST_FIRST, m
from sendledger.ledger.shared import watermarks
from sendledger.ledger.tables import DROPPED, file_uses, files, stored_files

f, u, s = files.c, file_uses.c, stored_files.c

PAGE = 2000
#: A file that more messages share, such as a logo, costs little and would soon be back.
WIDELY_SHARED = 100
#: The digest of a file that was found in the store, and that the ledger had forgotten.
STRAY = b""

_IN_USE = select(u.seq).where(u.digest == f.digest, u.dropped_at.is_(None))
_other = files.alias("other").c
_IS_SPARE = or_(
    ~_IN_USE.exists(), select(_other.id).where(_other.digest == f.digest, _other.id < f.id).exists()
)
_IS_AT_REST = and_(
    _IN_USE.exists(),
    ~_IN_USE.offset(WIDELY_SHARED).limit(1).exists(),
    # A subquery for each use, since a join might read the whole backlog for each file.
    ~_IN_USE.where(
        select(m.state).where(m.seq == u.seq).scalar_subquery().in_(UNFINISHED_STATES)
    ).exists(),
)
_IS_UNUSED = ~select(u.seq).where(u.digest == s.digest).exists()


def owner_of(database: Database, *, is_staging: bool) -> str:
    """Names this copy of the ledger. A backup that is restored elsewhere gets another name."""
    if database.dialect == "sqlite":
        database.open()
        path = Path(database.name).resolve()
        place: object = (str(path), path.stat().st_ino)
    else:
        table = f'"{database.schema_name}".{files.name}' if database.schema_name else files.name
        ids = text(
            "SELECT CAST(to_regclass(:table) AS oid), oid FROM pg_database "
            "WHERE datname = current_database()"
        )
        with database.read() as tx:
            place = (database.name, *tx.execute(ids, {"table": table}).one())
    return hashlib.sha256(repr((place, is_staging)).encode()).hexdigest()[:16]


def spare(tx: Transaction, after: int) -> tuple[list[int], int | None]:
    """The unused or repeated copies on one page, and where the next page starts, if any does."""
    return _page(tx, f.id, _IS_SPARE, after)


def delete_spare(tx: Transaction, ids: Collection[int]) -> int:
    _take_turn(tx)
    return _delete_copies(tx, f.id.in_(ids), _IS_SPARE)


def at_rest(tx: Transaction, after: int) -> tuple[list[int], int | None]:
    """Like `spare`, for the copies that only finished messages use."""
    return _page(tx, f.id, _IS_AT_REST, after)


def copy_of(tx: Transaction, id: int) -> tuple[bytes, bytes] | None:
    """The digest and the compressed bytes."""
    return tx.execute(select(f.digest, f.data).where(f.id == id)).first()


def stored_as(tx: Transaction, digest: bytes, owner: str) -> str | None:
    own = select(s.name).where(s.digest == digest, s.owner == owner, s.loose_until.is_(None))
    return tx.execute(own).scalar()


def begin_storing(
    tx: Transaction, digest: bytes, folder: str, owner: str, patience: float
) -> str | None:
    """Record the name under which the file will be written.

    None if another worker is at it, or if its copy has been deleted, as by an erasure.
    """
    _take_turn(tx)
    if not tx.execute(select(f.id).where(f.digest == digest)).first():
        return None
    taken = or_(s.loose_until.is_(None), s.loose_until > tx.now)
    if tx.execute(select(s.name).where(s.digest == digest, s.owner == owner, taken)).first():
        return None
    unique = secrets.token_hex(16)
    name = f"{folder}/{owner}/{unique[:2]}/{unique[2:]}"
    row = {"name": name, "digest": digest, "owner": owner, "loose_until": tx.now + patience}
    tx.execute(stored_files.insert(), row)
    return name


def finish_storing(tx: Transaction, name: str, digest: bytes) -> int:
    """The file is durable in the store, so its copies can go. Returns how many did."""
    _take_turn(tx)
    is_kept = or_(s.loose_until.is_(None), s.loose_until > tx.now)
    confirmed = stored_files.update().where(s.name == name, is_kept).values(loose_until=None)
    if not tx.execute(confirmed).rowcount:
        return 0
    return _delete_copies(tx, f.digest == digest, _IS_AT_REST)


def give_up(tx: Transaction, name: str) -> None:
    """Nothing may rely on this file any more."""
    _take_turn(tx)
    tx.execute(stored_files.update().where(s.name == name).values(loose_until=0))


def old_uses(tx: Transaction, before: float) -> int:
    return delete_batch(tx, file_uses, and_(text(DROPPED), u.dropped_at < before))


def unwanted(tx: Transaction, owner: str, after: str) -> tuple[list[str], str | None]:
    """Like `spare`, for this owner's files in the store."""
    return _page(tx, s.name, and_(s.owner == owner, _is_unwanted(tx)), after)


def condemn(tx: Transaction, owner: str, names: Collection[str]) -> Sequence[str]:
    """Return those that may be deleted once this is committed. Nothing can revive them."""
    _take_turn(tx)
    doomed = stored_files.update().where(s.name.in_(names), s.owner == owner, _is_unwanted(tx))
    return tx.execute(doomed.values(loose_until=0).returning(s.name)).scalars().all()


def forget(tx: Transaction, names: Collection[str]) -> None:
    tx.execute(stored_files.delete().where(s.name.in_(names)))


def count_unused(tx: Transaction) -> int:
    """The files that are still in the store, though no message has them."""
    unused = select(func.count()).select_from(stored_files).where(s.digest != STRAY, _IS_UNUSED)
    return int(tx.execute(unused).scalar_one())


def count_by_owner(tx: Transaction) -> dict[str, int]:
    known = select(s.owner, func.count()).where(s.loose_until.is_(None)).group_by(s.owner)
    return dict(tx.execute(known).all())


def needed(tx: Transaction) -> dict[bytes, list[str]]:
    """The names of each file that a message uses and that is only in the store, by digest."""
    is_used = select(u.seq).where(u.digest == s.digest, u.dropped_at.is_(None)).exists()
    is_here = select(f.id).where(f.digest == s.digest).exists()
    found: dict[bytes, list[str]] = {}
    query = select(s.digest, s.name).where(s.loose_until.is_(None), is_used, ~is_here)
    for digest, name in tx.execute(query):
        found.setdefault(digest, []).append(name)
    return found


def users_of(tx: Transaction, digest: bytes) -> Sequence[str]:
    using = select(m.id).where(m.seq == u.seq, u.digest == digest, u.dropped_at.is_(None))
    return tx.execute(using.order_by(OLDEST_FIRST)).scalars().all()


def take_over(tx: Transaction, owner: str, former: str | None = None) -> int:
    """Become the owner of `former`'s files, or of all that the ledger knows."""
    _take_turn(tx)
    theirs = s.owner == former if former else s.owner != owner
    return tx.execute(stored_files.update().where(theirs).values(owner=owner)).rowcount


def folders_of(tx: Transaction, owner: str) -> set[str]:
    names = tx.execute(select(s.name).where(s.owner == owner)).scalars()
    return {name.rsplit("/", 2)[0] for name in names}


def add_strays(tx: Transaction, names: Iterable[str], owner: str, until: float) -> int:
    """Record the files that the ledger does not know, so that they are deleted after `until`."""
    _take_turn(tx)
    strays = set(names).difference(tx.execute(select(s.name)).scalars())
    if strays:
        rows = [{"name": n, "digest": STRAY, "owner": owner, "loose_until": until} for n in strays]
        tx.execute(insert(tx.dialect, stored_files).on_conflict_do_nothing(), rows)
    return len(strays)


def _is_unwanted(tx: Transaction) -> ColumnElement[bool]:
    return or_(s.loose_until < tx.now, and_(s.loose_until.is_(None), _IS_UNUSED))


def _take_turn(tx: Transaction) -> None:
    watermarks.lock(tx, "files")


def _delete_copies(tx: Transaction, which: ColumnElement[bool], may_go: ColumnElement[bool]) -> int:
    free = tx.execute(select(f.id).where(which).with_for_update(skip_locked=True)).scalars().all()
    return tx.execute(files.delete().where(f.id.in_(free), may_go)).rowcount


def _page(tx: Transaction, key: Any, wanted: ColumnElement[bool], after: Any) -> tuple[Any, Any]:
    rows = tx.execute(select(key, wanted).where(key > after).order_by(key).limit(PAGE)).all()
    return [row[0] for row in rows if row[1]], rows[-1][0] if len(rows) == PAGE else None
