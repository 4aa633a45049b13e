"""Attachments are kept once, move to the store when their mail is finished, and go with it."""

import os
import random
import shutil
import sqlite3
import threading
from contextlib import closing

import pytest
from sqlalchemy import create_engine, func, select

from sendledger import Attachment, Rejected, SettingsError, WrongDatabase
from sendledger.admin import messages, reissues, store
from sendledger.admin.erasure import Erasure
from sendledger.content.store import Store, StoreSettings
from sendledger.core.errors import ContentUnavailable
from sendledger.delivery import fetching, filing, housekeeping
from sendledger.ledger import tables
from sendledger.ledger.maintenance import file_retention
from sendledger.ledger.messages.claims import Scope
from sendledger.testing import TestLedger
from tests.support.backups import back_up
from tests.support.messages import email, operator, provider, states
from tests.support.proxy import Proxy
from tests.support.s3 import S3

TERMS = Attachment("terms.pdf", random.Random(0).randbytes(5000), "application/pdf")


def packet(number):
    return Attachment("packet.pdf", random.Random(number).randbytes(3000), "application/pdf")


def post(mail, number, **options):
    message = email(number, attachments=[TERMS, packet(number)])
    return mail.enqueue(message, key=f"k{number}", **options).id


def got(sent):
    return [each.content for each in sent.attachments]


def wanted(number):
    return [TERMS.content, packet(number).content]


def copies(mail, table=tables.files):
    with mail._database.read() as tx:
        return tx.execute(select(func.count()).select_from(table)).scalar()


def held(folder):
    return sorted(each.read_bytes() for each in folder.rglob("*") if each.is_file())


def prune(mail, after=0):
    mail.advance(after)
    housekeeping.prune(mail._wiring.context, mail._wiring.settings.retention)


def erase(mail, number):
    return Erasure(operator(mail), f"owner{number}@example.com", (), change=True).carry_out()


def redriven(mail, number):
    """A message that waits while its files are only in the store."""
    mail.provider.reply_with(Rejected("550 Not today"))
    id = post(mail, number)
    mail.drain()
    prune(mail)
    assert copies(mail) == 0
    messages.redrive(operator(mail), [id])
    return id


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "store").mkdir()
    return tmp_path / "store"


@pytest.fixture
def stored(make_mail, folder):
    return make_mail(store={"url": str(folder)})


def test_a_file_is_kept_once_until_its_last_mail_is_pruned_but_a_secret_shares_nothing(mail):
    post(mail, 1), post(mail, 2), post(mail, 3, sealed=True)
    assert (copies(mail), copies(mail, tables.file_uses)) == (3, 4)
    mail.drain()
    assert sorted(map(got, mail.sent)) == sorted(map(wanted, (1, 2, 3)))
    mail.advance("31d")
    post(mail, 4)
    prune(mail)
    assert copies(mail) == 2
    erase(mail, 4)
    assert (copies(mail), copies(mail, tables.file_uses)) == (0, 0)


def test_open_transactions_neither_wait_for_each_other_nor_lose_a_file(postgres_url, folder):
    engine = create_engine(postgres_url.replace("postgresql:", "postgresql+psycopg:"))
    with TestLedger(database=postgres_url, store={"url": str(folder)}) as mail:
        with engine.begin() as first, engine.begin() as second:
            post(mail, 1, within=first), post(mail, 2, within=second)
        assert copies(mail) == 4
        prune(mail)
        assert copies(mail) == 3
        with engine.begin() as slow, engine.connect() as strict:
            post(mail, 3, within=slow)  # It relies on the one copy of the terms.
            strict.execution_options(isolation_level="REPEATABLE READ")
            strict.execute(select(tables.files.c.id))
            erase(mail, 1), erase(mail, 2)
            assert copies(mail) == 1
            strict_mail = email(4, attachments=[packet(1)])  # It still sees the deleted copy.
            mail.enqueue(strict_mail, key="k4", within=strict)
            strict.commit()
        mail.drain()
        assert sorted(map(got, mail.sent)) == sorted([wanted(3), [packet(1).content]])
    engine.dispose()


def test_files_move_once_their_mail_is_finished_and_outlast_it_for_backups(
    stored, make_mail, folder, monkeypatch
):
    monkeypatch.setattr(file_retention, "PAGE", 2)
    post(make_mail(), 1), post(make_mail(), 2)  # Before the store was turned on.
    prune(stored)
    assert (copies(stored), held(folder)) == (3, [])
    stored.drain()
    assert (copies(stored), held(folder)) == (0, sorted({*wanted(1), *wanted(2)}))
    put_back = back_up(stored._database)
    prune(stored, "31d")
    prune(stored, "34d")
    assert (copies(stored, tables.contents), len(held(folder))) == (0, 3)
    prune(stored, "2d")
    assert (held(folder), copies(stored, tables.stored_files)) == ([], 0)
    put_back()
    assert len(store.check(stored._wiring.context).lost) == 3


def test_a_resend_and_a_new_address_carry_the_stored_files(stored):
    stored.provider.reply_with(Rejected("550 No such user"))
    id = post(stored, 1)
    stored.drain()
    assert copies(stored) == 0
    messages.redrive(operator(stored), [id], to="new@example.com")
    stored.drain()
    prune(stored)
    reissues.reissue(operator(stored), reissues.Request(id), "again")
    stored.drain()
    assert list(map(got, stored.sent)) == [wanted(1)] * 2


def test_erasing_deletes_only_that_persons_files_even_after_pruning(stored, folder):
    post(stored, 1), post(stored, 2)
    stored.drain()
    prune(stored, "31d")
    away = folder.rename(folder.with_name("away"))
    erased = erase(stored, 1)
    assert (erased.stored_files, "no such folder" in erased.store_problem) == (1, True)
    away.rename(folder)
    assert (erase(stored, 1).stored_files, held(folder)) == (0, sorted(wanted(2)))


@pytest.mark.parametrize("fault", ["no setting", "missing", "damaged"])
def test_mail_waits_for_its_files_and_uses_up_no_attempt(sqlite_url, folder, tmp_path, fault):
    settings = {"database": sqlite_url, "delivery": {"max_attempts": 1}}
    with TestLedger(**settings, store={"url": str(folder)}) as mail:
        id = redriven(mail, 1)
    moved = shutil.copytree(folder, tmp_path / "moved")
    file = next(f for f in folder.rglob("*") if f.is_file() and f.read_bytes() != TERMS.content)
    file.write_bytes(b"other") if fault == "damaged" else file.unlink()
    table = None if fault == "no setting" else {"url": str(folder)}
    with TestLedger(**settings, store=table) as mail:
        post(mail, 2)
        mail.drain()
        told = mail.trace(id)
        assert (told["state"], list(map(got, mail.sent))) == ("retrying", [wanted(2)])
        assert told["reason"] == ("file_lost" if table else "no_store")
        assert (fault if table else "no [store]") in told["detail"]
    with TestLedger(**settings, store={"url": str(moved)}) as mail:
        mail.advance("1h")
        mail.drain()
        assert list(map(got, mail.sent)) == [wanted(1)]


@pytest.mark.parametrize("is_written", [False, True])
def test_a_kill_while_a_file_moves_loses_nothing_and_leaves_nothing(
    stored, make_mail, folder, monkeypatch, is_written
):
    plain, put = make_mail(), Store.put
    post(plain, 1)
    plain.drain()

    def killed(*given):
        if is_written:
            put(*given)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Store, "put", killed)
        prune(stored)
    assert copies(stored) == 2
    prune(stored, "1h")
    assert (copies(stored), held(folder)) == (0, sorted(wanted(1)))


def test_a_file_that_is_erased_just_before_it_moves_never_reaches_the_store(
    stored, make_mail, folder, monkeypatch
):
    plain, sound, left = make_mail(), filing._sound, []
    post(plain, 1)
    plain.drain()

    def erased_meanwhile(*copy):
        left.append(erase(stored, 1).stored_files)
        return sound(*copy)

    monkeypatch.setattr(filing, "_sound", erased_meanwhile)
    prune(stored)
    assert (left, held(folder)) == ([0], [])


def test_a_store_that_hangs_keeps_only_one_slot_from_new_mail(sqlite_url, folder, monkeypatch):
    two_slots, answers, get = provider(concurrency=2), threading.Event(), Store.get
    send, settings = two_slots.send, {"database": sqlite_url, "store": {"url": str(folder)}}

    def hung(*given):
        answers.wait(20)
        return get(*given)

    async def ends_the_hang(message):
        answers.set()
        return await send(message)

    with TestLedger(provider=two_slots, **settings) as mail:
        two_slots.reply_with(Rejected("550 Not today"), Rejected("550 Not today"))
        ids = [post(mail, number, lane="urgent") for number in (1, 2)]
        mail.drain()
        messages.redrive(operator(mail), ids)
        mail.advance(1)
        mail.enqueue(email(3), key="new", lane="urgent")
        monkeypatch.setattr(fetching, "SLOW", 0.01)
        monkeypatch.setattr(Store, "get", hung)
        monkeypatch.setattr(two_slots, "send", ends_the_hang)
        mail.drain()
        assert got(mail.sent[0]) == []
        assert states(mail) == {"sent": 2, "retrying": 1}
        mail.advance("1h")
        mail.drain()
        assert sorted(map(got, mail.sent)) == sorted([[], wanted(1), wanted(2)])


def test_a_slow_store_keeps_the_only_slot_until_urgent_mail_needs_it(
    make_mail, folder, monkeypatch
):
    mail = make_mail(provider=provider(concurrency=1), store={"url": str(folder)})
    get, looks, looked = Store.get, fetching._is_slot_wanted, threading.Event()

    def noting_the_look(*given):
        is_wanted = looks(*given)
        looked.set()
        return is_wanted

    def slow(*given):
        looked.wait(5)
        return get(*given)

    def hung(*given):
        mail.enqueue(email(3), key="reset", lane="urgent")
        over.wait(5)
        return get(*given)

    monkeypatch.setattr(fetching, "SLOW", 0.01)
    monkeypatch.setattr(fetching, "_is_slot_wanted", noting_the_look)
    redriven(mail, 1)
    with monkeypatch.context() as patch:
        patch.setattr(Store, "get", slow)
        mail.drain()
    assert list(map(got, mail.sent)) == [wanted(1)]
    prune(mail)
    id, over = redriven(mail, 2), threading.Event()
    monkeypatch.setattr(Store, "get", hung)
    mail.drain()
    over.set()
    assert list(map(got, mail.sent)) == [wanted(1), []]
    assert (mail.trace(id)["state"], mail.trace(id)["reason"]) == ("retrying", "no_store")


def test_a_run_s_worker_does_not_give_way_to_mail_that_it_cannot_claim(make_mail):
    mail = make_mail(provider=provider(concurrency=1))
    mail.enqueue(email(), key="reset", lane="urgent")
    assert fetching._is_slot_wanted(mail._wiring.context, "scripted", Scope())
    assert not fetching._is_slot_wanted(mail._wiring.context, "scripted", Scope(run_id=1))


def test_a_file_and_its_folders_are_synced(stored, folder, monkeypatch):
    synced = set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    stored._wiring.context.store.put("a/b/c", b"x")
    assert synced == {each.stat().st_ino for each in (folder, *folder.rglob("*"))}


def test_a_fork_leaves_its_parents_store_alone(stored, monkeypatch):
    stored._wiring.context.store.put("a", b"x")
    monkeypatch.setattr(os, "getpid", lambda: -1)
    with pytest.raises(ContentUnavailable, match="was forked"):
        stored._wiring.context.store.delete("a")


def test_a_copy_of_the_ledger_deletes_nothing_until_it_takes_over(sqlite_url, folder, tmp_path):
    table = {"url": str(folder)}
    with TestLedger(database=sqlite_url, store=table) as mail:
        post(mail, 1)
        mail.drain()
        with closing(sqlite3.connect(mail._database.name)) as original:
            original.execute("VACUUM INTO ?", [str(tmp_path / "copy.db")])
        post(mail, 2)
        mail.drain()
        prune(mail)
    copied = {"database": f"sqlite:///{tmp_path}/copy.db", "store": table}
    with TestLedger(**copied, redirect_to="staging@example.com") as staging:
        with pytest.raises(WrongDatabase, match="`redirect_to`"):
            store.take_over(operator(staging), keep_for=0)
        prune(staging, "1m")
        assert len(held(folder)) == 3
    with TestLedger(**copied) as copy:
        assert got(copy.enqueued[0]) == wanted(1)
        assert (erase(copy, 1).stored_files, len(held(folder))) == (2, 3)
        assert store.take_over(operator(copy), keep_for=3600) == (2, 1)
        prune(copy)
        assert held(folder) == [packet(2).content]  # A later backup may still need it.
        prune(copy, "2h")
        assert held(folder) == []


def test_a_real_s3_server_that_refuses_hangs_and_comes_back(sqlite_url):
    with S3() as s3, Proxy(s3.port) as proxy:
        with (
            TestLedger(database=sqlite_url, store=s3.settings(secret_access_key="no")) as mail,
            pytest.raises(ContentUnavailable, match="answered SignatureDoesNotMatch"),
        ):
            list(store.diagnose(mail._wiring.context))
        with pytest.raises(ContentUnavailable, match="answered NoSuchBucket"):
            Store(StoreSettings(**s3.settings(url="s3://other"))).get("name", b"")
        table = s3.settings(endpoint=f"http://127.0.0.1:{proxy.port}")
        with TestLedger(database=sqlite_url, store=table) as mail:
            id, context = redriven(mail, 1), mail._wiring.context
            assert [each.level for each in store.diagnose(context)] == ["ok"]
            assert held(s3.bucket) == sorted(wanted(1))
            proxy.go_silent()
            with TestLedger(database=sqlite_url, store=table | {"timeout": 0.2}) as impatient:
                post(impatient, 2, lane="urgent")
                impatient.drain()
            assert states(mail) == {"sent": 1, "retrying": 1}
            assert mail.trace(id)["reason"] == "no_store"
        with TestLedger(database=sqlite_url, store=s3.settings()) as mail:
            mail.advance("1h")
            mail.drain()
            assert list(map(got, mail.sent)) == [wanted(1)]
            assert store.check(mail._wiring.context, verify=True) == (3, {}, 0)
            erase(mail, 1)
            assert held(s3.bucket) == sorted(wanted(2))


@pytest.mark.parametrize(
    ("table", "error"),
    [
        ({"url": "gs://bucket"}, "Give a folder, or a bucket"),
        ({"url": "s3://key:secret@bucket"}, "Give a folder, or a bucket"),
        ({"url": "s3://bucket", "access_key_id": "a"}, "Give both"),
        ({"url": "bucket", "endpoint": "http://127.0.0.1:9"}, "is a folder"),
    ],
)
def test_a_mistaken_store_is_refused(table, error):
    with pytest.raises(SettingsError, match=error):
        TestLedger(store=table)
