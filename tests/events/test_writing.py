"""Each change gives one event, in the transaction that makes it."""

import json
from datetime import date

import pytest
from sqlalchemy import func, select

from sendledger import Accepted, Evidence, Rejected, SettingsError, Unknown
from sendledger.admin import messages, runs, suppressions
from sendledger.admin.erasure import Erasure
from sendledger.core.blame import STREAK
from sendledger.core.errors import InputError
from sendledger.ledger import tables
from sendledger.ledger.db import direct
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.messages import evidence, transitions
from sendledger.ledger.reports import runs as stored_runs
from sendledger.ledger.stats import run_ends
from sendledger.settings import parse_settings
from tests.support.messages import email, enqueue, operator, states
from tests.support.plans import write_files

APP = {"app": {}}
NO_MAILBOX = Rejected(reason="bad_address", detail="550 No Olga here", recipient_at_fault=True)


@pytest.fixture
def mail(make_mail):
    return make_mail(subscribers=APP)


def heard(mail, field="key"):
    return [(each["type"], each["data"].get(field)) for each in mail.events()["events"]]


def tell(mail, id, status, **fields):
    with mail._database.write() as tx:
        told = Evidence(raw=status, status=status, reference=id, **fields)
        evidence.record_event(tx, "scripted", told, mail._wiring.context.policy_of("scripted"))


def stored(mail):
    with mail._database.read() as tx:
        return tx.execute(select(func.count()).select_from(tables.events)).scalar()


def test_each_ending_is_told_with_the_message_as_it_was_then(mail):
    for key, reply in {"dead": Rejected(), "unknown": Unknown(), "sent": Accepted("p")}.items():
        mail.enqueue(email(), key=key, tags=["rent"], metadata={"order": "7"})
        mail.provider.reply_with(reply)
        mail.drain()
    messages.cancel(operator(mail), [mail.enqueue(email(), key="cancelled").id])
    suppressions.add(operator(mail), "owner2@example.com")
    mail.enqueue(email(2), key="suppressed")
    mail.drain()
    suppressions.lift(operator(mail), "owner2@example.com")
    messages.redrive(operator(mail), [mail.trace("dead")["id"]], to="new@example.com")
    mail.drain()

    assert heard(mail) == [
        *((f"message.{key}", key) for key in ("dead", "unknown", "sent", "cancelled")),
        ("suppression.added", None),
        ("message.suppressed", "suppressed"),
        ("suppression.removed", None),
        ("message.sent", "dead"),
    ]
    first, *_, last = (each["data"] for each in mail.events()["events"])
    assert (first["state"], first["to"], first["attempts"]) == ("dead", "owner1@example.com", 1)
    assert (last["state"], last["to"], last["attempts"]) == ("sent", "new@example.com", 2)
    assert (first["tags"], first["metadata"]) == (["rent"], {"order": "7"})


def test_a_repeated_result_or_evidence_gives_no_second_event(mail):
    id = mail.enqueue(email(cc="copy@example.com"), key="k").id
    for provider_id in (None, "late", "late"):
        with mail._database.write("send") as tx:
            for _ in range(2):
                transitions.accept(tx, [(1, tx.now, provider_id, None)])
    for status in ("delayed", "delivered", "delivered"):
        tell(mail, id, status)
    for address in ("owner1@example.com", "copy@example.com") * 2:
        tell(mail, id, "bounced", recipient=address)
    tell(mail, id, "delivered")
    tell(mail, id, "complained")
    assert [each for each in heard(mail, "recipient") if each[0].startswith("message.")] == [
        ("message.sent", None),
        ("message.delivered", None),
        ("message.bounced", "owner1@example.com"),
        ("message.bounced", "copy@example.com"),
        ("message.complained", None),
    ]


def test_refusals_that_are_put_down_to_the_account_at_once_are_not_told(mail, monkeypatch):
    monkeypatch.setattr("sendledger.delivery.worker.BURST", STREAK)  # All end before one commit.
    enqueue(mail, STREAK)
    refusal = Rejected(reason="rejected", detail="554 Not today", recipient_at_fault=False)
    mail.provider.reply_with(*[refusal] * STREAK)
    mail.drain()
    assert states(mail) == {"retrying": STREAK}
    assert heard(mail) == []


def test_only_a_transaction_s_net_change_is_told(mail):
    with mail._database.write() as tx:
        run, _ = stored_runs.start(tx, "daily", "2026-06-01", tx.now, tx.now + 60, None)
        stored_runs.update(tx, run.id, built_at=tx.now)
        stored_runs.add_approval_reason(tx, run.id, "Too few summaries.")
        suppressions.suppressions.add(tx, "a@example.com", "all", "bounced")
        suppressions.suppressions.lift(tx, "a@example.com")
    assert heard(mail, "detail") == [("run.awaiting_approval", "Too few summaries.")]


def test_a_run_is_told_of_and_so_is_its_mail_that_is_dead_on_entry(make_mail, tmp_path):
    files = {"t/subject.txt": "Rent", "t/body.txt": "{{ first.typo }}"}
    write_files(tmp_path, {"roll.csv": "id,email\n1,o@example.com\n2,nobody\n", **files})
    report = {"source": tmp_path / "roll.csv", "group_by": "id", "to": "email", "template": "t"}
    reports = {"daily": report | {"approval": "always"}}
    mail = make_mail(subscribers=APP, templates=tmp_path, reports=reports)
    with pytest.raises(InputError):
        mail.run_report("daily", date(2026, 6, 1))
    write_files(tmp_path, {"t/body.txt": "Paid."})
    run = mail._wiring.reports.run("daily", date(2026, 6, 1))
    for action in ("approve", "pause", "resume", "cancel"):
        run = runs.steer(operator(mail), run, action)
    assert [type for type, _ in heard(mail)] == [
        *("run.failed", "message.dead", "run.awaiting_approval", "run.released", "run.paused"),
        *("run.released", "run.cancelled", "message.cancelled"),
    ]
    found = [each["data"] for each in mail.events()["events"]]
    assert found[0]["id"] == found[1]["run"] == "daily/2026-06-01/r1"


def test_a_run_finishes_once_and_only_when_none_of_its_mail_can_move(make_mail, tmp_path):
    files = {"t/subject.txt": "Rent", "t/body.txt": "Paid."}
    write_files(tmp_path, {"roll.csv": "id,email\n1,o@example.com\n2,nobody\n", **files})
    report = {"source": tmp_path / "roll.csv", "group_by": "id", "to": "email", "template": "t"}
    reports = {"daily": report | {"approval": "always"}}
    mail = make_mail(subscribers=APP, templates=tmp_path, reports=reports)
    run = mail._wiring.reports.run("daily", date(2026, 6, 1))
    mail.drain()
    runs.steer(operator(mail), run, "approve")
    with mail._database.read() as tx:
        assert run_ends.untold(tx) == []
    mail.drain()
    mail.drain()
    with mail._database.write() as tx:  # As a second worker that had seen it end too.
        run_ends.tell(tx, run.id)
    found = mail.events()["events"]
    assert [each["type"] for each in found[2:]] == ["run.released", "message.sent", "run.finished"]
    counts = found[-1]["data"]["counts"]
    assert {state: n for state, n in counts.items() if n} == {"sent": 1, "dead": 1}


def test_only_wanted_types_are_stored(make_mail):
    mail = make_mail(subscribers={"app": {"events": ["message.dead"]}})
    enqueue(mail, 3)
    mail.provider.reply_with(NO_MAILBOX)
    mail.drain()
    assert (heard(mail), stored(mail)) == ([("message.dead", "k0")], 1)


@pytest.mark.parametrize(("subscribers", "statements"), [({}, 0), (APP, 1)])
def test_a_batch_costs_the_send_loop_one_statement_or_none(
    make_mail, monkeypatch, subscribers, statements
):
    mail, seen = make_mail(subscribers=subscribers), []
    mail.drain()
    enqueue(mail, 5)
    execute, run = Transaction.execute, direct.run
    monkeypatch.setattr(direct, "run", lambda c, s, *a, **k: seen.append(s) or run(c, s, *a, **k))

    def watched(tx, statement, *more):
        seen.extend([statement] if tx.is_send else [])
        return execute(tx, statement, *more)

    monkeypatch.setattr(Transaction, "execute", watched)
    mail.drain()
    names = ("sendledger_events", "sendledger_subscriptions")
    assert sum(any(name in str(each) for name in names) for each in seen) == statements
    assert (len(mail.sent), stored(mail)) == (5, 5 * statements)


def test_a_process_without_the_subscriber_loses_no_event_until_all_lack_it_for_a_week(make_mail):
    worker, other = make_mail(subscribers=APP), make_mail()
    other.drain()
    worker.drain()
    messages.cancel(operator(other), [other.enqueue(email(), key="a").id])
    other.enqueue(email(), key="b")
    other.drain()
    assert heard(other) == [("message.cancelled", "a"), ("message.sent", "b")]
    other.advance("8d")
    other.drain()
    with pytest.raises(SettingsError, match=r"\[subscribers.app\]"):
        other.events()


def test_a_reader_tells_the_workers_what_it_wants(make_mail):
    reader, worker = make_mail(subscribers=APP), make_mail()
    cursor = reader.events()["next"]
    worker.enqueue(email(), key="k")
    worker.drain()
    assert len(reader.events(cursor)["events"]) == 1


def test_nothing_of_sealed_mail_is_told(mail):
    mail.enqueue(email(subject="Code 482913"), key="k", sealed=True)
    mail.provider.reply_with(Rejected(reason="rejected", detail="554 Refused: Code 482913"))
    mail.drain()
    assert heard(mail) == [("message.dead", "k")]
    assert "482913" not in json.dumps(mail.events())


def test_erasure_leaves_the_events_but_not_the_person(mail):
    mail.enqueue(email(), key="k", metadata={"name": "Olga"})
    mail.provider.reply_with(NO_MAILBOX)
    mail.drain()
    before = mail.events()["events"]
    Erasure(operator(mail), "owner1@example.com", [], change=True).carry_out(lift_suppressions=True)
    after = mail.events()["events"]
    assert [each["id"] for each in after[:2]] == [each["id"] for each in before]
    for word in ("owner1", "Olga"):
        assert word in json.dumps(before)
        assert word not in json.dumps(after)


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ({"events": ["message.bonced"]}, "Did you mean .message.bounced"),
        ({"events": ["messages.*"]}, r"Did you mean .message\.\*"),
        ({"events": []}, "It is empty"),
        ({"url": "https://app.example.com/hook"}, "needs a `secret`"),
        ({"secret": "whsec_short"}, "24 random bytes"),
        ({"url": "http://app.example.com/hook"}, "must use https"),
    ],
)
def test_a_mistaken_subscriber_is_refused(table, problem, tmp_path):
    with pytest.raises(SettingsError, match=problem):
        parse_settings({"subscribers": {"app": table}}, tmp_path)
