import csv
import io

import pytest

from sendledger import Account, Rejected, SettingsError, Unknown
from sendledger.admin import exports, messages, suppressions
from sendledger.admin.erasure import Erasure
from sendledger.delivery import housekeeping
from sendledger.ledger import exports as listings
from sendledger.ledger import tables
from sendledger.ledger.events import progress
from sendledger.ledger.maintenance import pruning, redaction
from sendledger.ledger.reports import runs
from tests.support.messages import email, enqueue, operator, states

ANN = "ann@example.com"


def prune(mail):
    housekeeping.prune(mail._wiring.context, mail._wiring.settings.retention)


def rows(mail, table):
    with mail._database.read() as tx:
        return tx.execute(table.select()).all()


def holding(mail, text):
    everything = tables.metadata.tables.values()
    return {table.name for table in everything if text in repr(rows(mail, table)).lower()}


def test_bodies_go_first_and_detail_later_but_keys_and_counts_stay(mail, monkeypatch):
    monkeypatch.setattr(pruning, "BATCH", 2)
    enqueue(mail, 5)
    mail.drain()
    for days, bodies, attempts in [(29, 5, 5), (2, 0, 5), (370, 0, 0)]:
        mail.advance(f"{days}d")
        prune(mail)
        assert (len(rows(mail, tables.contents)), len(rows(mail, tables.attempts))) == (
            bodies,
            attempts,
        )
    assert not holding(mail, "@example.com")
    told = mail.trace("k0")
    assert (told["to"], told["state"], told["history"]) == ("(removed)", "sent", [])
    assert not any(each.created for each in enqueue(mail, 5))
    assert states(mail) == {"sent": 5}


def test_the_worker_prunes_by_itself_and_in_the_end_old_resets_and_actions_too(make_mail):
    link = "https://app.example.com/reset?token={token}"
    mail = make_mail(reset={"link": link, "accounts": lambda address: Account(1, ANN)})
    mail.resets.request(ANN)
    enqueue(mail, 1)
    suppressions.add(operator(mail), "other@example.com")
    mail.drain()
    history = (tables.reset_requests, tables.reset_tokens, tables.actions)
    for wait, kept in (("31d", 1), ("400d", 0)):
        mail.advance(wait)
        mail.drain()
        assert not rows(mail, tables.contents)
        assert [len(rows(mail, table)) for table in history] == [kept] * 3
    assert len(rows(mail, tables.suppressions)) == 1


def test_a_dead_letter_is_whole_on_day_500_and_its_time_starts_when_resolved(mail):
    mail.provider.reply_with(Rejected())
    [dead] = enqueue(mail, 1)
    mail.drain()
    enqueue(mail, 1, "later")
    mail.drain()
    mail.advance("500d")
    prune(mail)
    assert messages.redrive(operator(mail), [dead.id]).ids == [dead.id]
    mail.drain()
    prune(mail)
    assert (states(mail), len(rows(mail, tables.contents))) == ({"sent": 2}, 1)
    mail.advance("31d")
    prune(mail)
    assert not rows(mail, tables.contents)


def test_bodies_kept_forever_keep_their_detail_and_bad_periods_are_refused(make_mail):
    mail = make_mail(retention={"bodies": "forever"})
    enqueue(mail, 1)
    mail.drain()
    mail.advance("900d")
    prune(mail)
    assert rows(mail, tables.contents)
    assert rows(mail, tables.attempts)
    for wrong, why in [({"detail": "7d"}, "shorter"), ({"bodies": 30}, "no unit")]:
        with pytest.raises(SettingsError, match=why):
            make_mail(retention=wrong)


def test_after_an_erasure_no_table_holds_the_address(make_mail, monkeypatch):
    monkeypatch.setattr(redaction, "_WINDOW", 2)
    link = "https://app.example.com/reset?token={token}"
    mail = make_mail(reset={"link": link, "accounts": {ANN: Account(1, ANN)}.get})
    mail.provider.reply_with(Rejected(detail=f"No <{ANN.upper()}>"), Unknown())
    for key, fields in [("dead", {"to": ANN}), ("doubt", {"to": ANN}), ("cc", {"cc": ANN})]:
        mail.enqueue_many({key: email(**fields)})
        mail.drain()
    mail.resets.request(ANN)
    mail.drain()
    trail = b"".join(exports.as_csv(listings.of_requests(mail._database, resets_only=True))).decode(
        "utf-8-sig"
    )
    assert [row["state"] for row in csv.DictReader(io.StringIO(trail))] == ["sent"]
    mail.enqueue_many({"waiting": email(to=ANN), "other": email(to=f"{ANN}.au")})
    suppressions.add(operator(mail), ANN, "bulk")
    with mail._database.write() as tx:
        tx.execute(tables.outbox.insert().values(key="row", recipient=ANN, text="Hello"))
        event = {"at": tx.now, "provider": "p", "provider_id": "1", "event": f'["{ANN}"]'}
        tx.execute(tables.early_events.insert().values(event))
        run, _ = runs.start(tx, "daily", "2031-01-01", tx.now, tx.now, None)
        runs.update(tx, run.id, rebuild_error=f"Row 4 gives {ANN!r} two zones.")
        failed = progress.Failed(1, 1, tx.now, tx.now, None, f"{ANN} is suppressed.")
        progress.replace_failures(tx, "app", [], [failed])

    before = holding(mail, ANN), states(mail)
    assert Erasure(operator(mail), ANN, [], change=False).carry_out().messages == 5
    assert (holding(mail, ANN), states(mail)) == before
    Erasure(operator(mail), ANN, [], change=True).carry_out()
    assert states(mail) == {"cancelled": 3, "sent": 2, "queued": 1}
    assert mail.trace("other")["to"] == f"{ANN}.au"
    assert mail.trace("cc")["to"] == "owner1@example.com, (removed)"
    Erasure(operator(mail), f"{ANN}.au", [], change=True).carry_out()
    assert holding(mail, ANN) == {"sendledger_suppressions"}
    assert rows(mail, tables.reset_requests) == rows(mail, tables.reset_tokens) == []
    Erasure(operator(mail), ANN, [], change=True).carry_out(lift_suppressions=True)
    assert not holding(mail, ANN)
    mail.drain()
    assert states(mail) == {"cancelled": 4, "sent": 2, "dead": 1}  # The outbox row is listed.
