"""The audit export has all of an owner's mail as it was sent, and nobody else's."""

import csv
import hashlib
import io
from datetime import UTC, datetime, timedelta
from email import message_from_bytes, policy
from zipfile import ZipFile

import pytest

from sendledger import Accepted, Attachment, Rejected, Sms
from sendledger.admin import messages, reissues
from sendledger.admin.audit_export import AuditExport, Selection
from sendledger.core.errors import InputError, InvalidMessage, NotFound
from sendledger.core.outcome import Refusal
from sendledger.ledger import exports
from sendledger.ledger.maintenance import pruning
from sendledger.ledger.messages import queries
from sendledger.ledger.shared import audit
from tests.support.messages import email, enqueue, operator
from tests.support.owners import APRIL, MARCH, Owners

OWNER = "owner1@example.com"


def prepared(mail, **chosen):
    return AuditExport(operator(mail), mail._wiring.reports, Selection(**chosen))


def exported(mail, **chosen):
    """The table's rows, and the files by name."""
    with ZipFile(io.BytesIO(b"".join(prepared(mail, **chosen).chunks()))) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    rows = list(csv.DictReader(io.StringIO(files["messages.csv"].decode("utf-8-sig"))))
    assert {*files} == {"README.txt", "messages.csv", *(row["file"] for row in rows)} - {""}
    return rows, files


def column(mail, name, **chosen):
    return [row[name] for row in exported(mail, **chosen)[0]]


def remove_bodies(mail):
    with mail._database.write() as tx:
        pruning.bodies(tx, tx.now + 1)


def test_a_mail_is_exported_as_it_was_sent_and_dated_when_it_was_sent(mail):
    subject = '=HYPERLINK("../../x") März'
    id = mail.enqueue(
        email(subject=subject, attachments=[Attachment("a.pdf", b"%PDF")]), key="k"
    ).id
    mail.advance("2d")
    mail.provider.reply_with(Accepted("p-1", detail="250 queued"))
    mail.drain()
    [row], files = exported(mail, address="Ann <Owner1@Example.com>")
    eml = message_from_bytes(files[row["file"]], policy=policy.default)
    assert (eml["Subject"], eml["To"], eml["Message-ID"][1:33]) == (subject, OWNER, id)
    sent_at = datetime.fromisoformat(mail.trace(id)["accepted_at"]).replace(microsecond=0)
    assert eml["Date"].datetime == datetime.fromisoformat(row["sent_at"]) == sent_at
    assert [each.get_content() for each in eml.iter_attachments()] == [b"%PDF"]
    assert row["file"] == f"mail/{sent_at.date()}_HYPERLINK-x-März_{id}.eml"
    assert (row["subject"], row["attachments"]) == (f"'{subject}", "a.pdf")
    assert (row["provider_id"], row["provider_reply"]) == ("p-1", "250 queued")
    assert row["attachment_sha256"] == hashlib.sha256(b"%PDF").hexdigest()
    with mail._database.read() as tx:
        [action] = audit.recent(tx)
    assert (action.operator, action.action, action.detail) == ("tester", "export", "1 message")


def test_pruned_sealed_failed_and_waiting_mail_is_listed_without_its_content(mail):
    mail.enqueue(email(), key="pruned")
    mail.drain()
    remove_bodies(mail)
    mail.enqueue(email(subject="Code 481516", text="481516"), key="sealed", sealed=True)
    mail.drain()
    mail.enqueue(email(), key="dead")
    mail.provider.reply_with(Rejected("550 no thanks"))
    mail.drain()
    mail.enqueue(email(), key="waiting")
    (pruned, sealed, dead, waiting), files = exported(mail, since="2020-01-01")
    assert len(files) == 2
    assert b"481516" not in files["messages.csv"]
    assert "no longer stored" in pruned["note"]
    assert "sealed" in sealed["note"]
    assert "550 no thanks" in dead["reason"]
    assert (waiting["state"], waiting["sent_at"]) == ("queued", "")


@pytest.mark.parametrize("pruned", [False, True])
def test_an_owner_does_not_learn_who_was_in_bcc(mail, pruned):
    mail.enqueue(email(cc="cc@example.com", bcc="Boss@example.com"), key="k")
    refusal = Refusal("Boss@example.com", "550 <boss@example.com> is full")
    mail.provider.reply_with(Accepted(detail="not for boss@example.com", refused=(refusal,)))
    mail.drain()
    if pruned:
        remove_bodies(mail)
    [row], files = exported(mail, address=OWNER)
    assert (row["to"], row["cc"]) == (OWNER, "" if pruned else "cc@example.com")
    assert b"boss" not in b"".join(files.values()).lower()
    assert "Boss@" in column(mail, "to" if pruned else "bcc", since="2020-01-01")[0]


def test_a_group_has_its_corrections_and_resends_and_nothing_of_a_like_named_group(
    tmp_path, make_mail
):
    owners = Owners(tmp_path, make_mail)
    others = [f"{group},bob@example.com,20" for group in ("a12", "a1/b", "b/a1", "a_")]
    owners.rows("a1,ann@example.com,10", *others)
    owners.send()
    owners.correct("a1,ann@example.com,11", *others)
    owners.mail.drain()
    first, corrected = owners.ids("ann")
    again = reissues.reissue(
        owners.operator, reissues.Request(corrected, "cpa@example.com"), "k"
    ).id
    owners.rows("a1,ann2@example.com,12", *others)
    owners.send(APRIL)
    rows, files = exported(owners.mail, report="monthly", group="a1")
    links = [[row[n] for n in ("id", "corrects", "corrected_by", "resent_as")] for row in rows]
    assert links == [
        [first, "", corrected, ""],
        [corrected, first, "", again],
        [again, "", "", ""],
        [*owners.ids("ann2"), "", "", ""],
    ]
    assert [rows[2][n] for n in ("period", "group", "revision")] == [str(MARCH), "a1", "2"]
    assert b"bob@" not in b"".join(files.values())
    assert column(owners.mail, "group", report="monthly", group="a_") == ["a_", "a_"]
    assert column(owners.mail, "id", address="ann@example.com") == [first, corrected, again]


@pytest.mark.parametrize(("wrong", "groups"), [("ann@", ["1"]), ("bob@example.com", ["2"])])
def test_a_fixed_address_finds_its_mail_unless_it_was_another_owners(
    tmp_path, make_mail, wrong, groups
):
    owners = Owners(tmp_path, make_mail)
    mail = owners.mail
    owners.rows(f"1,{wrong},10", "2,bob@example.com,20")
    mail.provider.reply_with(
        *[lambda m: Rejected() if "Owed 10" in m.content.text else Accepted()]
        * (1 + ("." in wrong))
    )
    owners.send()
    dead = messages.matching(owners.operator, queries.Filter())
    assert messages.redrive(owners.operator, dead, to="ann@example.com").ids
    mail.drain()
    assert column(mail, "group", address=wrong) == groups
    assert column(mail, "group", address="ann@example.com") == ["1"]


def test_an_applications_mail_is_found_by_its_address_before_the_fix(mail):
    id = mail.enqueue(email(), key="k").id
    mail.provider.reply_with(Rejected())
    mail.drain()
    messages.redrive(operator(mail), [id], to="fixed@example.com")
    assert column(mail, "id", address=OWNER) == [id]
    assert column(mail, "id", address="owner1@example.co") == []


def test_days_are_whole_and_in_the_zone_that_is_asked_for(mail, monkeypatch):
    monkeypatch.setattr(exports, "_PAGE", 2)
    now = datetime.now(UTC)
    late = now.replace(hour=23, minute=30) + timedelta(2)
    enqueue(mail, 5)
    mail.advance((late - now).total_seconds())
    mail.drain()
    day, next_day = str(late.date()), str(late.date() + timedelta(1))
    assert len(column(mail, "id", since=day, until=day)) == 5
    assert column(mail, "id", until=day, timezone="Asia/Tokyo") == []
    times = column(mail, "sent_at", since=next_day, timezone="Asia/Tokyo")
    assert {each[:13] + each[19:] for each in times} == {f"{next_day} 08+09:00"}


def test_each_mail_is_given_out_before_the_next_is_read(mail):
    enqueue(mail, 3)
    mail.drain()
    chunks = prepared(mail, since="2020-01-01").chunks()
    start = b""
    while b".eml" not in start:
        start += next(chunks)
    remove_bodies(mail)
    with ZipFile(io.BytesIO(start + b"".join(chunks))) as archive:
        assert sum(name.endswith(".eml") for name in archive.namelist()) == 1


@pytest.mark.parametrize(
    ("chosen", "problem"),
    [
        ({"report": "monthly"}, "Say whose"),
        ({"address": " ", "since": "2031-01-01"}, "empty"),
        ({"group": "1"}, "Name the report"),
        ({"since": "3/1/2031"}, "not a date"),
        ({"since": "2031-02-01", "until": "2031-01-01"}, "is after"),
        ({"since": "2031-02-01", "timezone": "Chicago"}, "not a time zone"),
        ({"since": "2031-02-01", "report": "montly"}, "no report"),
    ],
)
def test_an_unsound_selection_is_explained(make_mail, chosen, problem):
    with pytest.raises((InputError, NotFound), match=problem):
        prepared(make_mail(), **chosen)


def test_an_sms_is_sent_again_and_exported_as_text(mail):
    first = mail.enqueue(Sms(to="+12025550123", text="Rent is due"), key="k").id
    mail.drain()
    with pytest.raises(InvalidMessage, match="phone number"):
        reissues.reissue(operator(mail), reissues.Request(first, OWNER), "a")
    for key, to in (("b", None), ("c", "+1 (202) 555-0124")):
        reissues.reissue(operator(mail), reissues.Request(first, to), key)
    mail.drain()
    rows, files = exported(mail, address="+1 202 555 0123")
    assert [row["to"][-5:] for row in rows] == ["50123", "50123", "50124"]
    assert {(row["file"][-4:], files[row["file"]]) for row in rows} == {(".txt", b"Rent is due")}


def test_a_resend_that_a_correction_stopped_is_listed_with_the_reason(tmp_path, make_mail):
    owners = Owners(tmp_path, make_mail)
    owners.send()
    reissues.reissue(owners.operator, reissues.Request(*owners.ids("bob")), "k")
    owners.correct("1,ann@example.com,11", "2,bob@example.com,20")
    owners.mail.drain()
    (_, stopped), _ = exported(owners.mail, address="bob@example.com")
    assert stopped["state"] == "cancelled"
    assert "A correction of its report began first" in stopped["reason"]


def test_a_mail_to_a_bcc_alone_is_the_groups_but_not_the_owners(tmp_path, make_mail):
    owners = Owners(tmp_path, make_mail, bcc="owed")
    (tmp_path / "templates/monthly/body.txt").write_text("Hello")
    owners.rows("1,ann@example.com,")
    owners.send()
    owners.correct("1,ann@example.com,boss@example.com")
    owners.mail.drain()
    assert column(owners.mail, "to", report="monthly", group="1")[1:] == ["boss@example.com"]
    _, files = exported(owners.mail, address="ann@example.com")
    assert b"boss" not in b"".join(files.values())
