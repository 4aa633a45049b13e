"""An application's key never takes the place of one that a report, reset, receipt or alert has."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest
from sqlalchemy import create_engine

from sendledger import Account, KeyConflict, SendLedger
from sendledger.admin import history, reset_history, runs
from sendledger.core.message import message_id
from sendledger.ledger.db.dialects import parse_url
from sendledger.ledger.tables import outbox
from sendledger.reports.entry import Entry
from sendledger.reports.keys import slot_of
from tests.support.legacy import rewrite
from tests.support.messages import email, operator, states
from tests.support.plans import write_files
from tests.support.processes import sendledger
from tests.support.project import Project
from tests.support.server import API_KEYS, SEND_KEY, Server

pytestmark = pytest.mark.system

DAY = date(2031, 1, 2)
SLOT = slot_of(Entry("1", "owner1@example.com", ""))
REPORT_KEY = f"daily/{DAY}/r1/{SLOT}"
ALERT_KEY = f"sendledger-alert:run:daily/{DAY}:1"
RESERVED = [REPORT_KEY, f"hourly/2031-01-02T06:00Z/r12/north/{SLOT}", ALERT_KEY]
PAID = {
    "event_id": "1042",
    "status": "settled",
    "order_id": "1042",
    "to": "buyer@example.com",
    "currency": "USD",
    "lines": [{"description": "Notebook", "quantity": 1, "unit_amount": 1250}],
    "tax": 0,
    "total": 1250,
}


@pytest.fixture
def mail(make_mail, tmp_path):
    files = {"t/subject.txt": "Report", "t/body.txt": "Unit {{ first.unit }}"}
    write_files(tmp_path, files | {"roll.csv": "id,email,unit\n1,owner1@example.com,A\n"})
    report = {"source": tmp_path / "roll.csv", "group_by": "id", "to": "email", "template": "t"}
    accounts = {"user@example.com": Account(1, "user@example.com")}
    return make_mail(
        templates=tmp_path,
        reports={"daily": report},
        reset={"link": "https://example.com/?token={token}", "accounts": accounts.get},
        alerts={"to": ["ops@example.com"]},
    )


def recipients(mail):
    mail.drain()
    return sorted(each.to[0].partition("@")[0] for each in mail.sent)


def store_unchecked(mail, key):
    return rewrite(mail._database, mail.enqueue(email(9), key="stand-in").id, key=key)


def test_a_key_of_a_report_or_alert_is_refused_and_nothing_is_added(mail, database_url):
    engine = create_engine(parse_url(database_url))
    for key in RESERVED:
        with pytest.raises(KeyConflict, match="Choose another key"):
            mail.enqueue_many({"fine": email(8), key: email(9)})
        with engine.begin() as connection, pytest.raises(KeyConflict, match="Choose another key"):
            mail.enqueue(email(9), key=key, within=connection)
    engine.dispose()
    assert states(mail) == {}
    mail.run_report("daily", DAY)
    assert "owner1" in recipients(mail)
    with pytest.raises(KeyConflict):
        mail.enqueue(email(9), key=REPORT_KEY)


@pytest.mark.parametrize("text", ["Hello", None])
def test_an_outbox_row_is_listed_under_a_key_of_its_own(mail, text):
    with mail._database.write() as tx:
        row = {"key": REPORT_KEY, "recipient": "owner9@example.com", "subject": "Hi", "text": text}
        tx.execute(outbox.insert().values(row))
    mail.drain()
    refused = mail.trace("owner9@example.com")
    assert (refused["state"], refused["key"].split("/")[0]) == ("dead", "outbox")
    mail.run_report("daily", DAY)
    assert "owner1" in recipients(mail)
    assert mail.trace(REPORT_KEY)["id"] == message_id(mail._database.open(), REPORT_KEY)


def test_over_http_and_on_the_command_line(database_url, tmp_path):
    body = {"to": "owner9@example.com", "subject": "Hi", "text": "Hello"}
    with (
        Project(tmp_path, database_url, api_keys=API_KEYS) as project,
        Server(tmp_path, "--no-worker") as server,
    ):

        def post(key):
            return server.post("/v1/messages", body, key=SEND_KEY, headers={"Idempotency-Key": key})

        batch = {"messages": [body | {"key": "fine"}, body | {"key": REPORT_KEY}]}
        assert post(REPORT_KEY).status_code == 409
        assert server.post("/v1/messages/batch", batch, key=SEND_KEY).status_code == 409
        flags = [f"--{name}={value}" for name, value in (body | {"key": REPORT_KEY}).items()]
        done = sendledger("send", *flags, cwd=tmp_path)
        assert (done.returncode, "Choose another key" in done.stderr) == (2, True)
        assert project.counts() == {}

        own = post("receipt/1042").json()["id"]
        receipt = SendLedger(project.wiring).receipts.settled(PAID).id
        assert receipt != own
        assert server.get("/v1/receipts/1042").json()["id"] == receipt
        post("receipt/7")
        assert server.get("/v1/receipts/7").status_code == 404


def test_keys_that_only_resemble_ours_keep_their_ids(mail):
    keys = ["reset/7", "receipt/7", f"reset/{'a' * 32}", f"daily/{DAY}/r1/7", "outbox/7"]
    added = mail.enqueue_many({key: email() for key in keys})
    assert [each.id for each in added] == [message_id(mail._database.open(), key) for key in keys]


@pytest.mark.parametrize("receipt_first", [False, True])
def test_a_receipt_and_the_applications_mail_share_a_key(mail, receipt_first):
    both = [lambda: mail.enqueue(email(9), key="receipt/1042"), lambda: mail.receipts.settled(PAID)]
    both = both[::-1] if receipt_first else both
    first, again = [add() for add in both], [add() for add in both]
    assert [each.created for each in first + again] == [True, True, False, False]
    assert [each.id for each in first] == [each.id for each in again]
    assert first[0].id == message_id(mail._database.open(), "receipt/1042")
    batch = mail.enqueue_many([("receipt/1042", email(9))] * 2 + [("other", email(8))])
    assert batch[0].id == batch[1].id == first[receipt_first].id
    with pytest.raises(KeyConflict):
        mail.enqueue(email(7), key="receipt/1042")
    with pytest.raises(KeyConflict):
        mail.receipts.settled(PAID | {"order_id": "other"})
    assert recipients(mail) == ["buyer", "owner8", "owner9"]
    traced = history.trace(mail._database, "receipt/1042")
    assert {each.message.id for each in traced} == {each.id for each in first}


def test_they_may_race_for_it(mail):
    together = threading.Barrier(4)

    def add(side):
        for number in range(10):
            together.wait(30)
            if side:
                mail.enqueue(email(9), key=f"receipt/{number}")
            else:
                mail.receipts.settled(PAID | {"event_id": str(number)})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, [0, 0, 1, 1]))
    assert states(mail) == {"queued": 20}


@pytest.mark.parametrize("stored_earlier", [False, True])
def test_a_reset_and_its_notice_go_whoever_has_their_keys(mail, stored_earlier):
    request = mail.resets.request("user@example.com")
    for key in (f"reset/{request}", f"reset/{request}/changed"):
        if stored_earlier:
            store_unchecked(mail, key)
        else:
            mail.enqueue(email(9), key=key)
    mail.drain()
    link = mail.assert_sent(to="user@example.com")
    assert reset_history.trace(mail._wiring.context, link.id)
    assert mail.resets.redeem(re.search(r"token=([\w-]+)", link.text)[1]) == 1
    assert recipients(mail) == ["owner9", "owner9", "user", "user"]


@pytest.mark.parametrize("key", [REPORT_KEY, "receipt/1042"])
def test_a_key_that_is_already_stored_still_deduplicates(mail, key):
    id = store_unchecked(mail, key)
    again = mail.enqueue(email(9), key=key)
    assert (again.id, again.created, mail.trace(key)["id"]) == (id, False, id)
    with pytest.raises(KeyConflict, match="other content"):
        mail.enqueue(email(8), key=key)


def test_a_report_and_its_summary_go_though_their_keys_are_already_stored(mail):
    for key in (REPORT_KEY, ALERT_KEY):
        store_unchecked(mail, key)
    mail.drain()
    for _ in range(2):
        mail.run_report("daily", DAY)
        assert recipients(mail) == ["ops", "owner1", "owner9", "owner9"]
    assert mail.trace(REPORT_KEY)["id"] == mail.assert_sent(to="owner1@example.com").id

    runs.correct(operator(mail), mail._wiring.reports, "daily", DAY)
    mail.run_report("daily", DAY)
    assert recipients(mail).count("owner1") == 1  # The correction knows that this one went.
