"""A ledger that schema 0009's code wrote, opened by today's. Mend the code, never the dumps."""

import hashlib
from collections import Counter
from datetime import date

import pytest
from sqlalchemy import MetaData, select

from sendledger import Email, InvalidToken, KeyConflict
from sendledger.admin import messages, runs
from sendledger.admin.operator import Operator
from sendledger.ledger.db import schema
from tests.ledger.baseline.deployment import INVOICE, MESSAGES, USER, deployed
from tests.ledger.baseline.dumps import connect, load
from tests.support.messages import operator
from tests.support.vendors.resend import Resend

DAY = date(2026, 3, 2)

RELEASED = {
    "0001_ledger": "5a6b102e938907be22542fe96f0ff145",
    "0002_outbox": "8003ece8918b9773fa2bbb2b8ec59882",
    "0003_resets": "ba879bd3d5b372b7b2b10cf38c657783",
    "0004_run_checks": "273d68af72773d30a8b9cc24c1c8e188",
    "0005_summaries": "7daace300e2ab61efe7e7ce6d9e6a564",
    "0006_tallies": "229f12092a6029a28159efee3193e4e5",
    "0007_alerts": "2dc43553182b845086c31213120bc101",
    "0008_publications": "32d4badccd21346eb4afa03422739228",
    "0009_provider_ids": "9b4ef5ba73146b7b90e1e040f65eddda",
    "0010_restores_and_erasures": "bdc57afaefd2902418a8393cbf2287a1",
    "0011_blame_and_recipients": "6efee2a2731215b035218f61e213706c",
    "0012_calendars": "f8fc400459f493af3d37a76f3d00a1fa",
    "0013_rosters": "63e444ca301f57be2ecc2ae44770f427",
    "0014_stale_sources": "97603efdbbd679ab0b88221cf869ca29",
    "0015_reissues": "0e3258ed75f4433713e24113c5d3c022",
    "0016_revisions": "ddb2cf607ed0da98508f7e20e39324a4",
    "0017_overrides": "6a5f3a41c508f3193f90149b24eabb55",
    "0018_search": "705afb53659bb09d775041b6b4912956",
    "0019_uploads": "78d6dea03036fbce47cc935c4ce4a4ff",
    "0020_console": "cbc89bab71b09bf9758c248b6bcfe9f0",
    "0021_recipients": "72bda4ad09bac940bd79de07c8a5cd5c",
    "0022_dismissals": "d9889693d864e9284416ed6d45aadf5b",
    "0023_refresh_tokens": "e5685fa8b0b47d5047d1de3cb4ba86c4",
    "0024_inboxes": "eb24fd5289905655629c2f2d40f711e7",
    "0025_skipped_mail": "b768d107d23f8ca7cf0afc882c51a9cf",
    "0026_tags": "957942eb3f0a039602856a3520e32cfc",
    "0027_origins": "7a6cbc3c794cdb13907b4a2d11f290ec",
    "0028_events": "cd1e7bb4d9e6a7de8fad06a99bb0850a",
    "0029_subscribers": "c4c70199c4bc2932e6b299b15a6ad12e",
    "0030_restored_schedules": "1a155db0934e45f6a9c67f088b7a1e1d",
    "0031_run_ends": "4c5db8c3fe2aa6146e258bf9b79ade45",
    "0032_purposes": "1841bda9dc95c29c742e1284fee3c14d",
    "0033_claims": "19a243af4f752489b793171535be197b",
    "0034_ids": "bb16eb5d00c3cec2dd965b8a50007037",
    "0035_files": "fe0e7f2cc632a1cd1a0eb711e3d35f2a",
}


def test_no_migration_has_been_edited():
    """Ledgers that ran it would never get the edit. Write a new one, and add its digest above."""
    found = {
        path.stem: hashlib.sha256(path.read_text("utf-8").encode()).hexdigest()[:32]
        for path in (schema.MIGRATIONS / "versions").glob("*.py")
    }
    assert found == RELEASED


@pytest.fixture
def told(database_url):
    return load(database_url)


@pytest.fixture
def reopen(database_url, tmp_path, told):
    return lambda: deployed(database_url, tmp_path, told["now"], "The template has changed.")


def rows_of(db, tables):
    return {name: Counter(map(tuple, db.execute(select(table)))) for name, table in tables.items()}


def cut_to(old, new):
    """`new` without the fields that have been added since `old`. Sentences may be reworded."""
    if isinstance(old, dict) and isinstance(new, dict):
        new = new | {
            name: old[name] for name in ("advice", "explanation") if old.get(name) and new.get(name)
        }
        return {name: cut_to(old[name], new[name]) for name in old if name in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(cut_to, old, new))
    return new


def drained(mail):
    """What goes out next, by its first recipient. Alerts are left out."""
    start = len(mail.sent)
    mail.drain()
    new = [each for each in mail.sent[start:] if each.to != ["ops@example.com"]]
    sent = {each.to[0].partition("@")[0]: each for each in new}
    assert len(sent) == len(new)
    assert all(mail.trace(each.id)["state"] == "sent" for each in new)
    return sent


def test_every_value_is_kept_and_trace_tells_the_same_histories(database_url, told, reopen):
    with connect(database_url) as db:
        (old := MetaData()).reflect(db, views=True)
        before = rows_of(db, old.tables)
    with reopen() as mail:
        traces = {key: mail.trace(key) for key in told["stories"]}
    with connect(database_url) as db:
        after = rows_of(db, old.tables)

    assert after == before | {schema.VERSION_TABLE: {(schema.VERSION,): 1}}
    assert cut_to(told["stories"], traces) == told["stories"]
    states = {"held", "queued", "retrying", "sent", "dead", "unknown", "suppressed", "cancelled"}
    assert {trace["state"] for trace in traces.values()} == states
    assert traces["delivered"]["delivery"] == "delivered"


def test_old_keys_add_nothing_and_only_waiting_mail_goes_out_as_it_was_frozen(told, reopen):
    with reopen() as mail:
        for key, message in MESSAGES.items():
            again = mail.enqueue(message, key=key, sealed=key == "sealed")
            assert (again.id, again.created) == (told["stories"][key]["id"], False)
        with pytest.raises(KeyConflict):
            mail.enqueue(Email(to="other@example.com", subject="Other", text="Hi"), key="delivered")
        mail.run_report("daily", DAY)
        mail.advance("2m")
        sent = drained(mail)

    assert set(sent) == {"retrying", "sealed", "attached", "outbox-waiting"}
    assert sent["retrying"].text == MESSAGES["retrying"].text
    assert (sent["sealed"].subject, sent["sealed"].text) == ("Your code", "Code 482913")
    assert sent["attached"].to == ["attached@example.com", "copy@example.com"]
    assert sent["attached"].html == "<p>See the file.</p>"
    assert sent["attached"].attachments == (INVOICE,)
    assert sent["outbox-waiting"].text == "Sample body"


def test_resend_gets_the_same_request_as_then_so_a_repeated_key_cannot_conflict(
    database_url, tmp_path, told
):
    with Resend() as vendor:
        adapter = type(vendor.provider())
        provider = adapter("scripted", adapter.settings_type(**vendor.settings(rate=None)))
        provider.sent = []  # All that a `TestLedger` needs of its scripted provider.
        with deployed(database_url, tmp_path, told["now"], "Body", provider) as mail:
            new = mail.enqueue(MESSAGES["attached"], key="new").id
            mail.drain()
    calls = {each.reference: each.call for each in vendor.accepted}
    id = told["stories"]["attached"]["id"]
    body = calls[id].body.replace(id.encode(), b"")
    assert (
        hashlib.sha256(body).hexdigest()[:32] == "cef64b5f150a6894440e7758fbf38bc9"
    )  # As schema 0009's code sent it.
    assert calls[new].json["headers"]["X-Sendledger-Id"] == new


def test_what_was_left_open_can_be_finished(told, reopen):
    with reopen() as mail:
        mail.advance("2m")
        mail.drain()
        reports = mail._wiring.reports

        assert mail.resets.redeem(told["token"]) == USER.id
        with pytest.raises(InvalidToken):
            mail.resets.redeem(told["token"])
        assert set(drained(mail)) == {"user"}  # The notice that the password has changed.

        ids = [told["stories"][key]["id"] for key in ("dead", "unknown", "suppressed")]
        assert messages.redrive(operator(mail), ids).ids == ids[:1]
        assert [(each.id, each.text) for each in drained(mail).values()] == [
            (ids[0], MESSAGES["dead"].text)
        ]

        for name in ("statement", "half-built"):
            runs.steer(Operator(reports.context, "tester"), reports.run(name, DAY), "approve")
            sent = drained(mail)
            assert (sent["owner1"].text, sent["owner2"].text) == ("Unit U1", "Unit U2")
            assert b"U2" in sent["owner2"].attachments[0].content

        assert [tick.period for tick in runs.missed(reports.context)] == ["2026-03-01"]
        mail.advance("23h")
        assert drained(mail)["owner1"].subject == "Report for 2026-03-03"
