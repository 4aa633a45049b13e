"""The flows beside a reset, and what each may and may not do to the others."""

import asyncio
import hashlib
import re
import shutil
import uuid
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from operator import attrgetter

import pytest
from sqlalchemy import create_engine, select
from sqlalchemy.orm import Session

from sendledger import (
    Account,
    Email,
    Grant,
    InvalidAddress,
    InvalidMessage,
    InvalidToken,
    KeyConflict,
    SettingsError,
    Temporary,
)
from sendledger.admin import restore
from sendledger.admin.erasure import Erasure
from sendledger.ledger import resets, tables
from sendledger.ledger.maintenance import pruning
from sendledger.testing import TestLedger
from tests.account_mail.test_resets import LINK, everything_stored, token_in, told
from tests.support.account_mail import decide
from tests.support.messages import SECRET, operator

pytestmark = pytest.mark.system

OWNER, NEW, THIRD, OTHER = (f"{name}@example.com" for name in ("owner", "new", "third", "other"))
ID = uuid.UUID(int=7)
CODES = {"link": LINK, "methods": ["link", "code"]}
TABLES = {
    **dict.fromkeys(("reset", "verify", "sign_in"), CODES),
    "change_address": CODES | {"undo_link": LINK},
    "invitation": {"link": LINK},
}
WITH_CODES = ["resets", "verifications", "sign_ins", "address_changes"]
UNDO = "address_changes.undo"
FLOWS = [*WITH_CODES, UNDO, "invitations"]
#: What redeeming each voids, of the tokens that are open for one account and its address.
VOIDS = {
    "resets": {"resets", "sign_ins", "address_changes"},
    "verifications": {"verifications"},
    "sign_ins": {"sign_ins"},
    "address_changes": {*WITH_CODES, "invitations"},
    UNDO: {*WITH_CODES, UNDO},
    "invitations": {"invitations"},
}


class App:
    def __init__(self, make, **settings):
        self.accounts = {OWNER: Account(ID, OWNER), OTHER: Account(2, OTHER)}
        shared = {"accounts": self.accounts.get} | settings.pop("account_mail", {})
        self.mail = make(**TABLES | settings, account_mail=shared)

    def flow(self, name):
        return attrgetter(name)(self.mail)

    def ask(self, name, email=OWNER, new=NEW, **options):
        id = self.flow(name).request(email, *[new] * (name == "address_changes"), **options)
        decide(self.mail)
        return told(self.mail, id)["decision"]

    @property
    def last(self):
        return self.mail.enqueued[-1]

    def link(self, name, *addresses, **options):
        if name == UNDO:
            self.mail.address_changes.redeem(self.link("address_changes"))
        else:
            assert self.ask(name, *addresses, **options) == "queued"
        return token_in(self.last)

    def code(self, name):
        assert self.ask(name, method="code") == "queued"
        return re.search(r"\b\d{8}\b", self.last.text)[0]

    def move(self, old, new):
        """Change the address as an application does, and return the undo's token."""
        self.mail.address_changes.redeem(self.link("address_changes", old, new))
        self.accounts[new] = replace(self.accounts.pop(old), email=new)
        assert self.last.to == [old]
        return token_in(self.last)

    def works(self, name, token):
        return succeeds(self.flow(name).check, token)

    def every_link(self):
        links = {UNDO: self.link(UNDO)}
        for name in (*WITH_CODES, "invitations"):
            links[name] = self.flow(name).request(OWNER, *[NEW] * (name == "address_changes"))
        decide(self.mail)
        sent = {each.id: each for each in self.mail.enqueued}
        return {
            name: each if name == UNDO else token_in(sent[told(self.mail, each)["message_id"]])
            for name, each in links.items()
        }


def succeeds(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except InvalidToken:
        return False
    return True


@pytest.fixture
def start(new_sqlite_ledger, tmp_path):
    """On SQLite only. `both` is for the tests of locks and SQL."""
    database = f"sqlite:///{shutil.copy(new_sqlite_ledger, tmp_path)}"
    with ExitStack() as stack:
        yield partial(App, lambda **all: stack.enter_context(TestLedger(database=database, **all)))


@pytest.fixture
def app(start):
    return start()


@pytest.fixture
def both(make_mail):
    return App(make_mail)


def test_a_token_or_code_works_only_for_its_own_purpose(app):
    for made_for, token in app.every_link().items():
        assert [name for name in FLOWS if app.works(name, token)] == [made_for]
        assert not any(succeeds(app.flow(n).redeem, token) for n in FLOWS if n != made_for)
    app.mail.advance(61)
    for made_for, code in {name: app.code(name) for name in WITH_CODES}.items():
        others = [app.flow(name) for name in WITH_CODES if name != made_for]
        assert not any(succeeds(flow.verify_code, OWNER, code) for flow in others)
        token = app.flow(made_for).verify_code(OWNER, code)
        assert [name for name in FLOWS if app.works(name, token)] == [made_for]


def test_only_a_resets_digests_are_of_the_kind_that_the_first_release_works_out(app):
    """It compares a bare hash of whatever is typed with the rows of every purpose."""
    link, context = app.every_link()["resets"], app.mail._wiring.context
    app.mail.advance(61)
    code = {name: app.code(name) for name in WITH_CODES}["resets"]
    with context.database.read() as tx:
        rows = tx.execute(select(tables.reset_tokens).order_by("is_code")).all()
    assert len({row.purpose for row in rows}) == len(FLOWS)
    of_link, of_code = (row for row in rows if re.fullmatch("[0-9a-f]+", row.digest))
    assert of_link.digest == hashlib.sha256(link.encode()).hexdigest()
    typed = f"{of_code.request_id}:{code}".encode()
    assert [of_code.digest] == context.keyring.digests("code", typed)


def test_a_reset_by_the_first_release_spares_the_undo_and_stops_undecided_requests(app):
    links = app.every_link()
    ids = [app.mail.sign_ins.request(OWNER), app.mail.address_changes.request(OWNER, THIRD)]
    app.mail.advance(1)
    with app.mail._wiring.context.database.write() as tx:  # What it writes, knowing no purposes.
        resets.void_all(tx, tables.reset_tokens.c.user_id == str(ID))
        resets.revoke_requests(tx, str(ID), "reset", tx.now)
    decide(app.mail)
    assert [told(app.mail, id)["decision"] for id in ids] == ["revoked", "revoked"]
    assert [name for name in FLOWS if app.works(name, links[name])] == [UNDO, "invitations"]


def test_what_each_redemption_voids(app):
    voided = {}
    for redeemed in FLOWS:
        links = app.every_link()
        app.flow(redeemed).redeem(links[redeemed])
        voided[redeemed] = {name for name, token in links.items() if not app.works(name, token)}
        app.mail.advance("8d")
    assert voided == VOIDS


def test_a_reset_stops_undecided_requests_only_of_the_purposes_that_it_voids(app):
    token = app.link("resets")
    ids = [app.mail.sign_ins.request(OWNER), app.mail.verifications.request(OWNER)]
    app.mail.resets.redeem(token)
    decide(app.mail)
    assert [told(app.mail, id)["decision"] for id in ids] == ["revoked", "queued"]


def test_nothing_that_a_thief_does_voids_the_owners_undo(both):
    app, changes = both, both.mail.address_changes
    owners = app.move(OWNER, NEW)
    assert [each.to for each in app.mail.enqueued] == [[NEW], [OWNER]]
    changes.undo.redeem(app.move(NEW, THIRD))
    app.accounts[NEW] = replace(app.accounts.pop(THIRD), email=NEW)
    thiefs = app.move(NEW, THIRD)
    app.mail.resets.redeem(app.link("resets", THIRD))
    app.mail.resets.revoke(ID), changes.revoke(ID)
    app.mail.advance("6d")
    assert app.works(UNDO, thiefs)
    assert changes.undo.redeem(owners) == Grant(ID, OWNER, NEW)
    assert not app.works(UNDO, thiefs) and not app.works(UNDO, owners)


def test_the_old_address_is_told_whatever_follows_and_whatever_the_limits(start):
    app = start(account_mail={"mails_per_address": "1/day"})
    app.link("sign_ins")
    token = app.link("address_changes")
    app.mail.drain()
    app.mail.address_changes.redeem(token)
    app.accounts[NEW] = replace(app.accounts.pop(OWNER), email=NEW)
    app.mail.provider.reply_with(Temporary())
    app.mail.drain()
    app.mail.resets.redeem(app.link("resets", NEW))
    app.mail.drain(skip_waits=True)
    assert app.works(UNDO, token_in([m for m in app.mail.sent if m.to == [OWNER]][-1]))


def test_a_change_to_a_taken_address_looks_like_any_other_and_changes_nothing(app):
    earlier = app.link("address_changes")
    assert [app.ask("address_changes", new=OTHER) for _ in range(4)] == ["address_taken"] * 4
    assert len(app.mail.enqueued) == 1 and not app.works("address_changes", earlier)
    assert app.mail.address_changes.revoke(ID) == 1
    assert app.ask("address_changes") == "suppressed_by_cap"
    app.mail.advance("1h")
    token = app.link("address_changes")
    app.accounts[NEW] = Account(3, NEW)
    assert not app.works("address_changes", token)


def test_verification_reaches_the_ineligible_and_not_the_verified(app):
    app.accounts[OWNER] = Account(ID, OWNER, eligible=False)
    assert [app.ask("resets"), app.ask("sign_ins")] == ["ineligible"] * 2
    assert app.mail.verifications.redeem(app.link("verifications")) == Grant(ID, OWNER)
    app.accounts[OWNER] = Account(ID, OWNER, verified=True)
    assert app.ask("verifications") == "already_verified"


def test_an_invitation_carries_sealed_data_and_is_replaced_or_revoked(both):
    app, invitations = both, both.mail.invitations
    first = app.link("invitations", NEW, data={"role": "treasurer"})
    second = app.link("invitations", "NEW@example.com", data={"role": "onlooker"})
    assert not app.works("invitations", first) and "onlooker" not in everything_stored(app.mail)
    assert invitations.check(second) == Grant(None, NEW, data={"role": "onlooker"})
    undecided = invitations.request(NEW)
    assert invitations.revoke(" New@example.com") == 1
    decide(app.mail)
    assert told(app.mail, undecided)["decision"] == "revoked"
    assert not app.works("invitations", second)


def test_past_the_cap_a_repeat_keeps_the_invitation_and_other_data_voids_it(start):
    app = start(invitation={"link": LINK, "requests_per_account": "1/day"})
    token = app.link("invitations", data={"role": "admin"})
    for role, is_kept in (("admin", True), ("guest", False)):
        assert app.ask("invitations", data={"role": role}) == "suppressed_by_cap"
        assert app.works("invitations", token) == is_kept


def test_a_rollback_undoes_an_invitation_and_a_change_with_its_mail(both, database_url):
    token = both.link("address_changes")
    engine = create_engine(database_url.replace("postgresql:", "postgresql+psycopg:"))
    with Session(engine) as db:
        both.mail.invitations.request(THIRD, within=db)
        both.mail.address_changes.redeem(token, within=db)
        db.rollback()
    engine.dispose()
    decide(both.mail)
    assert len(both.mail.enqueued) == 1 and both.works("address_changes", token)


def test_more_flows_give_no_more_guesses_and_a_change_of_address_clears_none(app):
    codes = {name: app.code(name) for name in WITH_CODES}
    for name in (WITH_CODES[:3] * 2)[:5]:
        assert not succeeds(app.flow(name).verify_code, OWNER, "0")
    worked = [n for n in reversed(WITH_CODES) if succeeds(app.flow(n).verify_code, OWNER, codes[n])]
    assert worked == ["address_changes"]


def test_flows_share_a_limit_for_each_address_which_never_stops_a_reset(start):
    app = start(account_mail={"mails_per_address": "2/hour"})
    decisions = [app.ask(name) for name in ("invitations", "sign_ins", "verifications", "resets")]
    assert decisions == ["queued", "queued", "suppressed_by_address_limit", "queued"]


def test_one_link_may_follow_codes_whatever_a_stranger_has_used_up(both):
    def ask(*methods):
        return [both.ask("resets", method=each).removeprefix("suppressed_by_") for each in methods]

    assert ask("code", "code") == ["queued", "cooldown"]
    for _ in range(4):
        both.mail.advance(61)
        assert ask("code") == ["queued"]
    for _ in range(10):
        both.mail.resets.request(OWNER, method="link")
    assert ask("code") == ["cooldown"]
    assert len(both.mail.enqueued) == 6
    both.mail.advance(61)
    assert ask("link", "code") == ["cap", "cap"]
    assert both.mail.resets.redeem(token_in(both.last)) == ID


def test_long_lived_tokens_outlast_pruning_and_a_new_key_but_not_a_restore(both, make_mail):
    links = {name: both.link(name) for name in (UNDO, "invitations")}
    both.mail.drain()
    both.mail.advance("6d")
    with both.mail._database.write() as tx:
        assert pruning.old_resets(tx, tx.now) == 1  # The change itself.
        resets.erase_expired(tx)
        resets.forget_idle_accounts(tx)
        assert not tx.execute(select(tables.reset_accounts)).all()
    rotated = App(make_mail, secret_keys=["n" * 32, SECRET])
    assert all(rotated.works(*each) for each in links.items())
    assert rotated.mail.invitations.revoke(OWNER) == 1
    restore.restored(operator(both.mail))
    assert not both.works(UNDO, links[UNDO])


def test_erasing_a_new_address_removes_what_is_pending_but_not_the_owners_undo(app):
    undo, invitation = app.move(OWNER, NEW), app.link("invitations", THIRD)
    app.mail.drain()
    app.mail.address_changes.request(OTHER, THIRD)
    for address in (NEW, THIRD):
        digests = app.mail._wiring.flows["reset"].address_digests(address)
        Erasure(operator(app.mail), address, digests, change=True).carry_out()
    before = len(app.mail.sent)
    app.mail.drain()
    assert len(app.mail.sent) == before
    assert app.works(UNDO, undo) and not app.works("invitations", invitation)


def test_the_language_is_the_requests_or_the_accounts_or_the_settings(start):
    app, subjects = start(account_mail={"language": "es"}), set()
    for asked, own, used in (("de", "fr", "de"), (None, "fr", "fr"), (None, "nonsense", "es")):
        app.accounts[OWNER] = Account(ID, OWNER, language=own)
        token = app.link("sign_ins", language=asked)
        subjects.add(app.last.subject)
        assert app.mail.sign_ins.redeem(token).language == used
    assert len(subjects) == 3


def test_only_the_same_browser_can_repeat_an_exchange(both):
    code, verify = both.code("sign_ins"), both.mail.sign_ins.verify_code

    async def double_click():
        clicks = (asyncio.to_thread(verify, OWNER, code, repeat_key="mine") for _ in range(2))
        return await asyncio.gather(*clicks)

    token, again = asyncio.run(double_click())
    assert token == again
    assert not any(succeeds(verify, OWNER, code, repeat_key=key) for key in ("theirs", "", None))
    assert not succeeds(verify, OWNER, "0", repeat_key="mine")
    both.mail.sign_ins.redeem(token)
    assert not succeeds(verify, OWNER, code, repeat_key="mine")


def test_bad_requests_are_refused_with_the_cause(app):
    invite, change = app.mail.invitations.request, app.mail.address_changes.request
    for call, error, says in (
        (lambda: invite("nobody"), InvalidAddress, "not an email address"),
        (lambda: invite(NEW, data={"a": "x" * 5000}), InvalidMessage, "over 4,096 bytes"),
        (lambda: invite(NEW, data={"a": object()}), InvalidMessage, "JSON"),
        (lambda: invite(NEW, language="klingon"), InvalidMessage, "not a locale"),
        (lambda: change(OWNER, f"{OTHER} <{OTHER}>"), InvalidAddress, "Leave out the name"),
        (lambda: change(OWNER, OWNER.upper()), InvalidAddress, "Give another"),
    ):
        with pytest.raises(error, match=says):
            call()
    with pytest.raises(KeyConflict, match="Choose another key"):
        app.mail.enqueue(Email(to=NEW, subject="A", text="B"), key="sendledger-account:verify/1")


def test_a_key_comes_from_the_flow_or_account_mail_or_reset(start):
    reset = CODES | {"name": "Old", "contact": "Help", "sender": OTHER}
    app = start(reset=reset, verify=CODES | {"sender": THIRD}, account_mail={"name": "New"})
    verify = app.mail._wiring.settings.verify
    assert (verify.name, verify.contact, verify.sender) == ("New", "Help", THIRD)
    with pytest.raises(SettingsError, match="Give `code_tries` once"):
        start(verify=CODES | {"code_tries": "50/hour"})
    with pytest.raises(SettingsError, match=r"Add \[reset\]"):
        start(reset=None).mail.resets.request(OWNER)
