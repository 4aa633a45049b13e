import asyncio
import logging
import time
from datetime import datetime

import pytest
from sqlalchemy import select

from sendledger import Accepted, AccountProblem, RateLimited, Rejected, Temporary, Unknown
from sendledger.admin import messages
from sendledger.core.outcome import Refusal
from sendledger.core.setting_types import DAY
from sendledger.delivery import worker
from sendledger.ledger import tables
from tests.support.messages import SECRET, email, enqueue, operator, provider, states
from tests.support.waiting import async_wait_until


def starts(mail, key):
    return [datetime.fromisoformat(a["started_at"]).timestamp() for a in mail.trace(key)["history"]]


def test_only_the_rate_limited_messages_are_tried_again(mail):
    enqueue(mail, 300)
    mail.provider.reply_with(*[Accepted()] * 100, *[RateLimited(retry_after=2)] * 37)
    assert mail.drain(skip_waits=True) == []
    assert len({each.id for each in mail.sent}) == len(mail.sent) == 300
    assert sum(each.attempts == 2 for each in mail.sent) == 37


def test_retry_after_throttles_every_worker_and_uses_up_no_attempt(mail, make_mail):
    mail.enqueue(email(), key="k", max_attempts=1)
    mail.provider.reply_with(RateLimited(retry_after=120), RateLimited(retry_after=300))
    mail.drain()
    other = make_mail()
    other.enqueue(email(2), key="other")
    assert "slow down" in other.drain()[0]
    other.assert_nothing_sent()
    messages.cancel(operator(mail), [other.trace("other")["id"]])
    mail.drain(skip_waits=True)
    first, second, third = starts(mail, "k")
    assert 120 <= second - first < 130 and 300 <= third - second < 310
    mail.assert_sent(attempts=3)


def test_a_temporary_failure_ends_as_a_dead_letter_at_max_attempts(mail):
    mail.enqueue(email(), key="k", max_attempts=3)
    mail.provider.reply_with(*[Temporary("451 busy")] * 9)
    mail.drain(skip_waits=True)
    trace = mail.trace("k")
    assert (trace["state"], trace["attempts"], trace["detail"]) == ("dead", 3, "451 busy")
    assert len(set(mail.provider.calls)) == 1  # The same key and content each time.


def test_a_paused_provider_is_probed_with_one_different_message_at_a_time(mail):
    enqueue(mail, 20, max_attempts=2)
    mail.provider.reply_with(*[Temporary(reason="unreachable")] * 25)
    assert "outage" in mail.drain()[0]
    for probes in range(1, 6):
        mail.advance("10m")
        mail.drain()
        assert len(mail.provider.calls) == 20 + probes
    assert len({call.id for call in mail.provider.calls[20:]}) == 5
    mail.drain(skip_waits=True)
    assert states(mail) == {"sent": 20}


def test_an_account_problem_blames_nobody(mail):
    enqueue(mail, 3, max_attempts=1)
    mail.provider.reply_with(*[AccountProblem("535 no", "bad_credentials")] * 3)
    assert "bad_credentials" in mail.drain(skip_waits=True)[0]
    assert mail.drain() == []
    assert states(mail) == {"sent": 3}


def test_mail_that_is_not_sent_in_time_expires(mail):
    mail.enqueue(email(), key="k")
    mail.advance("73h")
    mail.drain()
    mail.assert_nothing_sent()
    assert (mail.trace("k")["state"], mail.trace("k")["reason"]) == ("dead", "expired")


@pytest.mark.parametrize(
    ("abilities", "on_unknown", "state", "calls"),
    [
        ({}, "check", "unknown", 1),
        ({}, "resend", "sent", 2),
        ({"key_window": DAY}, "hold", "sent", 2),
        ({"can_look_up": True}, "check", "sent", 2),
        ({"can_look_up": True}, "hold", "unknown", 1),
    ],
)
def test_doubt_is_reconciled_by_what_the_provider_can_do(
    make_mail, abilities, on_unknown, state, calls
):
    mail = make_mail(provider=provider(**abilities))
    mail.enqueue(email(), key="k", on_unknown=on_unknown)
    mail.provider.reply_with(Unknown())
    mail.drain(skip_waits=True)
    assert (mail.trace("k")["state"], len(mail.provider.calls)) == (state, calls)
    if abilities.get("can_look_up") and calls == 2:
        first, second = starts(mail, "k")
        assert second - first > 30 + 20 + 600


def test_a_look_up_that_finds_the_message_sends_nothing(make_mail):
    mail = make_mail(provider=provider(can_look_up=True))

    async def taken_but_lost(message):
        await mail.provider.send(message)
        return Unknown()

    mail.provider.reply_with(taken_but_lost)
    mail.enqueue(email(), key="k")
    mail.drain()
    assert (mail.trace("k")["state"], len(mail.sent)) == ("sent", 1)


def test_no_message_or_exception_stops_the_worker(make_mail, caplog):
    mail = make_mail(provider=provider(timeout=0.2))
    enqueue(mail, 7)
    with mail._database.write() as tx:
        tx.execute(tables.contents.update().where(tables.contents.c.seq == 7).values(data=b"?"))
    mail.provider.reply_with(
        ValueError("the body: Paid."),
        lambda message: "nonsense",
        lambda message: asyncio.Event().wait(),
        Rejected("\x00\ud800" + "x" * 9000),
        Accepted("\x00id"),
    )
    mail.drain()
    assert states(mail) == {"unknown": 3, "dead": 2, "sent": 2}
    assert "adapter_failed" in caplog.text and "Paid." not in caplog.text


async def test_urgent_mail_passes_a_full_bulk_lane(make_mail):
    mail = make_mail(provider=provider(concurrency=4))
    gate = asyncio.Event()

    async def slow(message):
        await gate.wait()
        return Accepted()

    mail.provider.reply_with(slow, slow, slow)
    enqueue(mail, 20, lane="bulk")
    draining = asyncio.create_task(mail.drain_async())
    await async_wait_until(lambda: len(mail.provider.calls) == 3)
    await mail.enqueue_async(email(subject="Reset"), key="reset", lane="urgent")
    await async_wait_until(lambda: mail.sent)
    assert [each.subject for each in mail.sent] == ["Reset"]
    assert len(mail.provider.calls) == 4
    gate.set()
    await draining


async def test_quick_calls_share_a_commit_and_a_slow_one_is_not_waited_for(make_mail, monkeypatch):
    transact, recorded, others_are_recorded = worker.Worker._transact, [], asyncio.Event()
    loop = asyncio.get_running_loop()

    def on_a_slow_disk(self, tx, group_commit):
        transact(self, tx, group_commit)
        if group_commit.claims:
            time.sleep(0.2)
        if group_commit.results:
            recorded.append(len(group_commit.results))
            loop.call_soon_threadsafe(others_are_recorded.set)

    async def reply(message):
        number = int(message.content.to[0].email.partition("@")[0][-1])
        await (asyncio.sleep(0.01 * number) if number else others_are_recorded.wait())
        return Accepted()

    monkeypatch.setattr(worker, "MAX_COMMIT_DELAY", 1)
    monkeypatch.setattr(worker.Worker, "_transact", on_a_slow_disk)
    mail = make_mail()
    enqueue(mail, 5)
    mail.provider.reply_with(*[reply] * 5)
    await mail.drain_async()
    assert recorded == [4, 1]


def test_a_daily_quota_keeps_a_share_for_urgent_mail_and_refunds_refusals(make_mail):
    mail = make_mail(provider=provider(daily_quota=10, urgent_share=0.2))
    mail.provider.reply_with(Rejected())
    enqueue(mail, 13, lane="bulk")
    assert "daily quota" in mail.drain()[0]
    assert len(mail.sent) == 8
    enqueue(mail, 3, "reset", lane="urgent")
    mail.drain()
    assert len(mail.sent) == 10
    mail.drain(skip_waits=True)
    assert len(mail.sent) == 15


def test_a_rate_spaces_the_calls(make_mail):
    mail = make_mail(provider=provider(rate="2/minute"))
    enqueue(mail, 4)
    mail.drain(skip_waits=True)
    times = sorted(starts(mail, f"k{n}")[0] for n in range(4))
    assert all(29.9 < times[n + 1] - times[n] < 35 for n in range(3))


def test_a_partial_refusal_is_recorded_and_never_resent(mail):
    mail.enqueue(email(cc="Gone@example.com"), key="k")
    mail.provider.reply_with(Accepted(refused=(Refusal("Gone@example.com", "550 no"),)))
    mail.drain(skip_waits=True)
    mail.assert_sent(attempts=1)
    assert mail.trace("k")["refusals"] == {"gone@example.com": "550 no"}


TOKEN = "tok3n-Zq8xV1mP0aLk"


def everything_stored(mail):
    with mail._database.read() as tx:
        return repr([tx.execute(select(t)).all() for t in tables.metadata.tables.values()])


def test_sealed_content_is_unreadable_while_it_waits_and_wiped_after(mail, caplog):
    caplog.set_level(logging.DEBUG)
    mail.enqueue(email(subject="Code 481516", text=f"Open /?t={TOKEN}"), key="k", sealed=True)
    mail.provider.reply_with(Temporary(f"451 4.3.0 cannot scan t=3D{TOKEN} or 481516"))
    mail.drain()
    assert mail.trace("k")["detail"] == "451 4.3.0 cannot scan t=[sealed] or [sealed]"
    for seen in (everything_stored(mail), caplog.text):
        assert TOKEN not in seen and "Code 481516" not in seen
    mail.drain(skip_waits=True)
    mail.assert_sent(containing=TOKEN)
    with mail._database.read() as tx:
        assert tx.execute(select(tables.contents)).all() == []


def test_a_worker_with_the_wrong_key_leaves_sealed_mail_waiting(mail, make_mail):
    mail.enqueue(email(), key="k", sealed=True)
    assert "secret_keys" in make_mail(secret_keys=["x" * 32]).drain()[0]
    rotated = make_mail(secret_keys=["x" * 32, SECRET])
    assert not rotated.enqueue(email(), key="k", sealed=True).created
    rotated.drain()
    rotated.assert_sent(attempts=1)


def test_redirect_to_diverts_mail_that_was_enqueued_without_it(mail, make_mail):
    mail.enqueue(email(cc="c@example.com"), key="k")
    staging = make_mail(redirect_to="me@example.com")
    staging.drain()
    assert staging.assert_sent().to == ["me@example.com"]
    assert mail.trace("k")["history"][0]["detail"] == "Diverted to me@example.com."


def test_mail_follows_a_renamed_provider_unless_it_is_in_doubt(make_mail):
    old = make_mail(provider=provider("old", key_window=DAY))
    old.enqueue(email(1), key="doubted")
    old.provider.reply_with(Unknown())
    old.drain()
    old.enqueue(email(2), key="fresh")
    new = make_mail(provider=provider("new", key_window=DAY))
    new.advance("5m")
    assert "'old'" in new.drain()[0]
    assert new.assert_sent().to == ["owner2@example.com"]
