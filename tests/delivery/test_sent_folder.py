"""Settling doubt from the Sent folder. `tests/chaos/sent_folder.py` does it with real servers."""

import asyncio
from collections import Counter

import pytest

from sendledger import Accepted, ProviderSettings, Unknown
from sendledger.admin import messages, restore
from sendledger.core.outcome import Deferral
from sendledger.core.setting_types import DAY, HOUR, Limit
from sendledger.delivery.reconcile import refresh
from sendledger.ledger import tables
from sendledger.ledger.maintenance import pruning
from sendledger.ledger.messages import queries
from sendledger.providers.inbox import Inbox, InboxUnavailable
from sendledger.testing import ScriptedProvider
from tests.support.messages import email, operator, states

CRASH, LOST_REPLY = Unknown(reason="lease_lapsed"), Unknown(reason="reply_lost")
SETTLED = 700  # Seconds: past the lease, the call's time limit and `settle`.


class Folder(Inbox):
    def __init__(self):
        super().__init__("sample", 60)
        self.ids, self.searches, self.error = set(), [], None

    async def has_sent_copy(self, message):
        self.searches.append(message.id)
        if self.error:
            raise self.error
        return message.id in self.ids

    async def read(self, cursor, since, wanted):
        raise InboxUnavailable("It has only a Sent folder.")

    async def diagnose(self):
        return []


class Server(ScriptedProvider):
    def __init__(self):
        super().__init__("scripted", ProviderSettings(type="scripted"))
        self.inbox = self.folder = Folder()
        self.keeps, self.got = True, Counter()
        self.fates = {}  # By address: the next call's outcome, and whether the mail is taken.

    async def send(self, message):
        outcome, is_taken = self.fates.pop(message.content.to[0].email, (Accepted(), True))
        if is_taken:
            self.got[message.id] += 1
            if self.keeps:
                self.folder.ids.add(message.id)
        return outcome


class Office:
    def __init__(self, make_mail, server=None, **settings):
        self.server = server or Server()
        self.folder = self.server.folder
        self.mail = make_mail(provider=self.server, **settings)
        self.number = 0

    def enqueue(self, fate=None, options=None, **fields):
        self.number += 1
        if fate:
            self.server.fates[f"owner{self.number}@example.com"] = fate
        message = email(self.number, **fields)
        return self.mail.enqueue(message, key=f"k{self.number}", **options or {}).id

    def send(self, *args, **fields):
        id = self.enqueue(*args, **fields)
        self.mail.drain()
        self.mail.advance(2)
        return id

    def wait(self, seconds=SETTLED):
        self.mail.advance(seconds)
        return self.mail.drain()

    def standing(self, id):
        trace = self.mail.trace(id)
        return trace["state"], trace["reason"], self.server.got[id]


SENT_ONCE = ("sent", None, 1)


@pytest.fixture(autouse=True)
def unpaced(monkeypatch):
    monkeypatch.setattr("sendledger.delivery.reconcile.SEARCH_RATE", Limit(10_000, 1))


@pytest.fixture
def database_url(request):
    """The rule is the same on both, so only tests that between them run all its SQL take both."""
    return request.getfixturevalue(f"{getattr(request, 'param', 'sqlite')}_url")


on_both = pytest.mark.parametrize("database_url", ["sqlite", "postgres"], indirect=True)


@pytest.fixture
def office(make_mail):
    return Office(make_mail)


def test_a_copy_settles_it_at_once(office):
    assert office.standing(office.send((LOST_REPLY, True))) == SENT_ONCE


def test_a_miss_between_two_witnesses_counts_but_only_after_the_delay(office):
    before = office.send()
    office.wait(DAY)
    id = office.send((LOST_REPLY, False))
    office.wait(400)
    after = office.send()
    assert office.standing(id) == ("unknown", "reply_lost", 0)
    office.folder.searches.clear()
    office.wait(300)
    assert office.standing(id) == SENT_ONCE
    assert office.folder.searches == [id, before, after]


@pytest.mark.parametrize("keeps", ["never", "stops", "starts", "is emptied"])
def test_nothing_is_resent_if_a_witness_has_no_copy(office, keeps):
    office.server.keeps = keeps in ("stops", "is emptied")
    office.send()
    office.server.keeps = False
    id = office.send((CRASH, True))
    if keeps == "is emptied":
        office.folder.ids.clear()
    office.server.keeps = keeps in ("starts", "is emptied")
    office.send()
    office.mail.advance(SETTLED + HOUR)
    [left] = office.mail.drain(skip_waits=True)
    assert office.standing(id) == ("unknown", "sent_copies_missing", 1)
    assert "mail that did go out is missing there too" in left
    assert office.folder.searches.count(id) < 4  # The drain did not wait for more.


def test_a_copy_that_comes_later_than_the_delay_is_waited_for(office):
    office.send()
    office.server.keeps = False
    id, after = office.send((CRASH, True)), office.send()
    office.wait()
    assert office.standing(id) == ("unknown", "sent_copies_missing", 1)
    office.folder.ids |= {id, after}
    office.wait(HOUR)
    assert office.standing(id) == SENT_ONCE


def test_a_witness_gets_time_for_its_own_copy_to_appear(office):
    office.send()
    id = office.send((LOST_REPLY, False))
    office.mail.advance(SETTLED)
    office.server.keeps, office.folder.error = False, InboxUnavailable("Busy.")
    after = office.send()
    office.folder.error = None
    context = operator(office.mail).context
    assert asyncio.run(refresh(context, messages.find(context, [id]))) == []
    assert office.standing(id) == ("unknown", "checking_sent_folder", 0)
    office.folder.ids.add(after)
    office.wait(200)
    assert office.standing(id) == SENT_ONCE


@pytest.mark.parametrize(("keeps", "second_copies"), [(True, 0), (False, 1)])
def test_after_a_crash_at_the_end_one_message_goes_first_as_a_witness(office, keeps, second_copies):
    office.send()
    office.server.keeps = keeps
    ids = [office.enqueue((CRASH, not keeps)) for _ in range(5)]
    for seconds in (0, SETTLED, SETTLED):
        office.wait(seconds)
    assert sum(office.server.got[id] for id in ids) == 5 + second_copies
    assert states(office.mail) == ({"sent": 6} if keeps else {"sent": 2, "unknown": 4})


@on_both
def test_a_crash_among_the_very_first_messages_is_settled_by_those_that_follow(office):
    id, _ = office.send((CRASH, False)), office.send()
    office.wait()
    assert office.standing(id) == SENT_ONCE


@pytest.mark.parametrize(("outcome", "gap"), [(CRASH, DAY), (LOST_REPLY, 1)])
def test_without_a_later_witness_it_waits_for_the_next_mail(office, outcome, gap):
    office.send()
    office.wait(gap)
    id = office.send((outcome, False))
    office.wait()
    assert office.standing(id) == ("unknown", "no_mail_to_compare", 0)
    office.send()
    office.wait(HOUR)
    assert office.standing(id) == SENT_ONCE


@pytest.mark.parametrize(
    "unfit", ["another sender", "found by a search", "pruned", "copied before"]
)
def test_only_mail_of_the_same_sender_that_a_reply_accepted_is_a_witness(office, unfit):
    if unfit == "copied before":
        office.folder.error = InboxUnavailable("Busy.")
        forced = office.send((LOST_REPLY, True))
        office.server.keeps = False
        messages.resolve(operator(office.mail), [forced], "resend")
        office.folder.error = None
        office.mail.drain()
    elif unfit == "found by a search":
        office.send((LOST_REPLY, True))
    else:
        office.send(sender="lettings@example.com" if unfit == "another sender" else None)
    if unfit == "pruned":
        with office.mail._database.write() as tx:
            assert pruning.detail(tx, tx.now) == 1
    office.server.keeps = False
    id = office.send((CRASH, True))
    office.wait()
    assert office.standing(id) == ("unknown", "no_mail_to_compare", 1)


def test_mail_without_our_header_is_never_taken_for_missing(office):
    office.send()
    office.server.keeps = False
    id = office.send((CRASH, True), headers={"X-Sendledger-Id": "the-callers-own"})
    office.server.keeps = True
    office.send()
    office.wait()
    assert office.standing(id) == ("unknown", "not_searchable", 1)


def test_damaged_content_is_listed_and_holds_up_no_other_search(office):
    office.send()
    damaged, sound = office.enqueue((CRASH, False)), office.send((CRASH, False))
    office.send()
    with office.mail._database.write() as tx:
        seq = queries.by_ids(tx, [damaged])[0].seq
        tx.execute(tables.contents.update().filter_by(seq=seq).values(data=b"\1damaged"))
    office.wait()
    assert office.standing(sound) == SENT_ONCE
    assert office.standing(damaged) == ("unknown", "not_searchable", 0)


def test_a_copy_that_others_got_says_nothing_of_a_retry_for_the_rest(office):
    deferred = Accepted(refused=(Deferral("late@example.com", "451 Later"),))
    id = office.send((deferred, True), cc="late@example.com")
    office.server.send = lambda _: asyncio.sleep(0, LOST_REPLY)
    office.mail.drain(skip_waits=True)
    assert office.standing(id) == ("unknown", "earlier_copy", 1)
    assert office.folder.searches == [id]


def test_a_copy_to_the_old_address_says_nothing_of_the_new(office):
    office.folder.error = InboxUnavailable("Busy.")
    id = office.send((LOST_REPLY, True))
    messages.resolve(operator(office.mail), [id], "not_sent")
    office.folder.error, office.server.fates["new@example.com"] = None, (LOST_REPLY, False)
    messages.redrive(operator(office.mail), [id], to="new@example.com")
    office.wait()
    assert office.standing(id) == ("unknown", "earlier_copy", 1)


@on_both
def test_an_inbox_that_is_added_later_settles_old_doubt(make_mail):
    server = Server()
    server.inbox = None
    office = Office(make_mail, server)
    ids = [office.send(fate) for fate in (None, (CRASH, True), (CRASH, False), None)]
    office.wait()
    assert states(office.mail) == {"sent": 2, "unknown": 2}
    server.inbox = server.folder
    office = Office(make_mail, server)
    office.wait(2 * SETTLED)
    assert [office.standing(id) for id in ids] == [SENT_ONCE] * 4


def test_a_refused_sign_in_is_not_repeated_and_delays_no_reset(office):
    office.folder.error = InboxUnavailable("The password was refused.", refused=True)
    ids = [office.enqueue((LOST_REPLY, False)) for _ in range(3)]
    reset = office.enqueue((LOST_REPLY, False), {"on_unknown": "resend", "sealed": True})
    [left] = office.mail.drain(skip_waits=True)
    assert office.standing(reset) == SENT_ONCE
    assert office.standing(ids[2]) == ("unknown", "sent_folder_unreadable", 0)
    assert office.mail.trace(ids[2])["detail"] == "The password was refused."
    assert len(office.folder.searches) == 1
    assert "could not be searched" in left


@pytest.mark.parametrize("stop", ["hold", "cancel"])
def test_a_trusted_miss_overrides_no_setting_and_no_person(office, stop):
    office.send()
    id = office.send((CRASH, False), {"on_unknown": "hold"} if stop == "hold" else {})
    office.send()
    if stop == "cancel":
        messages.cancel(operator(office.mail), [id])
    office.wait()
    assert office.standing(id) == ("unknown", "no_sent_copy", 0)


def test_sealed_and_diverted_mail_is_settled_like_any_other(make_mail):
    office = Office(make_mail, redirect_to="owner2@example.com")
    office.send()
    id = office.send((CRASH, False), {"sealed": True})
    office.wait()
    assert office.standing(id) == SENT_ONCE
    assert office.mail.trace(id)["attempts"] == 2


def test_after_a_restore_a_miss_waits_for_new_mail_and_witnesses_are_shared(office):
    office.send()
    forgotten, waiting = office.enqueue(), [office.enqueue() for _ in range(30)]
    office.server.got[forgotten] += 1
    office.folder.ids.add(forgotten)
    office.mail.advance(HOUR)
    restore.restored(operator(office.mail))
    office.wait(0)
    office.wait()
    assert office.standing(forgotten) == SENT_ONCE
    assert office.standing(waiting[0]) == ("unknown", "no_mail_to_compare", 0)
    office.send()
    office.folder.searches.clear()
    office.wait(HOUR)
    assert [office.standing(id) for id in waiting] == [SENT_ONCE] * 30
    assert len(office.folder.searches) <= 30 + 2 * 4  # Two batches.


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("delivery", "smtp", "wait"),
    [
        ({}, {}, 25 + 600 + 600),
        ({"settle": 3}, {}, 25 + 3),
        ({"settle": 3}, {"final_reply_timeout": 600}, 25 + 600 + 3),
    ],
)
def test_a_chosen_settle_replaces_the_default_wait_for_smtps_reply(deploy, delivery, smtp, wait):
    inbox = {"url": "imap://127.0.0.1", "username": "office", "password": "sesame"}
    main = {"type": "smtp", "url": "smtp://127.0.0.1", "inbox": inbox, **smtp}
    ledger = deploy(providers={"main": main}, delivery=delivery)

    assert ledger._wiring.context.policies["main"].settled_at(0) == wait
