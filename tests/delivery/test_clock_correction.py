"""The ledger's clock runs a day ahead, and is then put right."""

import re
import time
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from sqlalchemy import select

from sendledger import (
    Account,
    AccountProblem,
    InvalidToken,
    RateLimited,
    Temporary,
    TooManyRequests,
    Unknown,
)
from sendledger.core.setting_types import DAY, HOUR, Limit
from sendledger.ledger import incidents, tables
from sendledger.ledger.messages import outbox, publications, reconcile
from sendledger.ledger.messages.claims import Capacity, Scope
from sendledger.ledger.messages.group_commit import GroupCommit
from sendledger.ledger.reports import runs, ticks
from sendledger.ledger.shared import provider_health, watermarks
from tests.support.messages import email, enqueue, provider, states
from tests.support.schedules import at_time, subjects
from tests.support.waiting import async_wait_until

pytestmark = pytest.mark.system

USER = "user@example.com"


@contextmanager
def a_day_ahead(mail):
    mail.advance(DAY)
    yield
    mail._database.clock.advance(-DAY)


def after(mail, seconds):
    """A worker is there now, and again that much later."""
    mail.drain()
    mail.advance(seconds)
    mail.drain()
    return states(mail)


def noted(mail):
    with mail._database.read() as tx:
        return watermarks.read(tx, "clock")


def in_hours(hours):
    return datetime.fromtimestamp(time.time() + hours * HOUR, UTC)


@pytest.fixture
def resets(make_mail):
    accounts = {USER: Account(1, USER)}.get
    link = "https://example.com/?token={token}"
    return make_mail(reset={"link": link, "accounts": accounts, "requests_per_ip": "1/minute"})


def test_the_rate_holds_but_does_not_stall(make_mail):
    mail = make_mail(provider=provider(rate="1/minute"))
    with a_day_ahead(mail):
        enqueue(mail, 1, "ahead")
        mail.drain()
    enqueue(mail, 2)
    assert after(mail, 30) == {"sent": 1, "queued": 2}
    assert after(mail, 31) == {"sent": 2, "queued": 1}


@pytest.mark.parametrize("outcome", [RateLimited("slow down", retry_after=40), Temporary("busy")])
def test_throttles_and_retries_keep_the_wait_that_they_had_left(mail, outcome):
    mail.provider.reply_with(outcome)
    with a_day_ahead(mail):
        enqueue(mail, 1)
        mail.drain()
    assert after(mail, 15) == {"retrying": 1}
    assert after(mail, 44) == {"sent": 1}


async def test_a_worker_that_runs_throughout_probes_again(make_mail):
    mail = make_mail(delivery={"backoff": 1})
    mail.provider.reply_with(AccountProblem("no key"))
    async with mail.lifespan():
        with a_day_ahead(mail):
            await async_wait_until(lambda: noted(mail) > time.time() + HOUR)
            enqueue(mail, 1)
            await async_wait_until(lambda: states(mail) == {"retrying": 1} or mail.sent)
        await async_wait_until(lambda: mail.sent, 30)
    assert len(mail.provider.calls) == 2


@pytest.mark.parametrize("with_worker", [False, True])
def test_mail_enqueued_meanwhile_goes_and_a_send_at_stays(mail, with_worker):
    mail.enqueue(email(1), key="before", send_at=in_hours(30))
    with a_day_ahead(mail):
        if with_worker:
            mail.drain()
        mail.enqueue(email(2), key="during", send_at=in_hours(30))
        enqueue(mail, 1200)
    mail.enqueue(email(3), key="after", send_at=in_hours(1))
    assert after(mail, 1) == {"sent": 1200, "queued": 3}
    assert after(mail, 29 * HOUR) == {"sent": 1201, "queued": 2}
    assert after(mail, HOUR) == {"sent": 1203}


def test_the_quota_counts_each_send_for_one_day(make_mail):
    mail = make_mail(provider=provider(daily_quota=4, urgent_share=0))
    enqueue(mail, 2, "before")
    after(mail, HOUR)
    with a_day_ahead(mail):
        enqueue(mail, 2, "during")
        mail.drain()
    enqueue(mail, 4)
    assert after(mail, 22 * HOUR) == {"sent": 4, "queued": 4}
    assert after(mail, 2.2 * HOUR) == {"sent": 8}


def test_counts_stay_right_and_pruning_misses_nothing(make_mail):
    mail = make_mail(retention={"bodies": "10m"})
    enqueue(mail, 1, "before")
    after(mail, HOUR)
    with a_day_ahead(mail):
        enqueue(mail, 2, "during")
        after(mail, HOUR)
    enqueue(mail, 4)
    assert [after(mail, seconds) for seconds in (0, HOUR)] == [{"sent": 7}] * 2
    with mail._database.read() as tx:
        assert not tx.execute(select(tables.contents.c.seq)).all()
    assert after(mail, 2 * DAY) == {"sent": 7}


def test_a_dead_workers_lease_lapses_but_not_early(mail):
    context = mail._wiring.context
    with a_day_ahead(mail):
        mail.drain()
        enqueue(mail, 1)
        capacities = {"scripted": Capacity(1, 1, 1e6)}
        with context.database.write() as tx:
            GroupCommit(context.policies, context.default_policy, (), (), (), capacities).run(tx)
    assert after(mail, 20) == {"sending": 1}
    assert after(mail, 20) == {"unknown": 1}
    assert not mail.provider.calls


def test_a_heartbeat_from_the_future_does_not_keep_a_worker_alive(make_mail, mail):
    with a_day_ahead(mail):
        mail.drain()
    make_mail(provider=provider("another")).drain()
    mail.advance(60)
    with mail._database.read() as tx:
        assert not provider_health.is_served(tx)


def test_look_ups_go_on_and_the_delay_before_a_resend_is_not_cut(make_mail):
    mail = make_mail(provider=provider(can_look_up=True))
    mail.provider.reply_with(Unknown("timeout"), Unknown("timeout"))
    with a_day_ahead(mail):
        enqueue(mail, 2)
        mail.drain()
    mail.sent.append(mail.provider._as_sent(mail.provider.calls[0]))  # Its search catches up.
    assert after(mail, 59) == {"sent": 1, "unknown": 1}
    assert after(mail, 540) == {"sent": 1, "unknown": 1}
    assert len(mail.provider.calls) == 2


def test_a_key_is_not_trusted_for_longer_than_the_provider_keeps_it(make_mail):
    mail = make_mail(provider=provider(key_window=HOUR))
    mail.provider.reply_with(Unknown("timeout"))
    with a_day_ahead(mail):
        enqueue(mail, 1, expiry="10d")
        mail.drain()
    assert after(mail, DAY + 600) == {"unknown": 1}
    assert len(mail.provider.calls) == 1


def test_the_waits_of_background_jobs_end(mail):
    budget = Limit(1, 1)
    enqueue(mail, 1)
    with a_day_ahead(mail):
        mail.drain()
        with mail._database.write() as tx:
            tx.execute(tables.messages.update().values(poll_at=tx.now + 30))
            reconcile.throttle(tx, "poll", "scripted", 30)
            incidents.observe(tx, "backlog", "", "Mail waits")
            incidents.add_notice(tx, "notice", "{}", None, call=True)
            runs.start(tx, "daily", "2031-01-01", tx.now, tx.now + DAY, None)
            assert runs.take_unbuilt(tx, ["daily"], 30)
            waiting = publications.Waiting(1, "", "normal", "scripted", 0, None)
            publications.put_off(tx, [(waiting, tx.now + 30)])
            tx.execute(tables.outbox.insert().values(key="row", tries=1, leased_until=tx.now + 30))
    after(mail, 59)
    with mail._database.write() as tx:
        assert reconcile.take_due(tx, "poll", "scripted", budget, Scope(), most=1, patience=1)
        assert incidents.clear(tx, tx.now - 30)
        assert incidents.take_call(tx, 60)
        assert not outbox.has_untaken(tx)
        assert runs.take_unbuilt(tx, ["daily"], 30)
        assert tx.execute(select(tables.publications.c.again_at)).scalar_one() < tx.now


def test_cooldowns_revocations_and_limits_end_and_tokens_live_no_longer(resets):
    mail = resets
    with a_day_ahead(mail):
        mail.resets.revoke(1)
        mail.resets.request(USER, client_ip="192.0.2.1")
        mail.drain()
    token = re.search(r"token=([\w-]+)", mail.assert_sent().text)[1]
    mail.drain()
    with pytest.raises(TooManyRequests):
        mail.resets.request(USER, client_ip="192.0.2.1")
    mail.advance(61)
    assert mail.resets.check(token) == 1
    mail.resets.request(USER, client_ip="192.0.2.1")
    assert after(mail, 2 * HOUR) == {"sent": 2}
    with pytest.raises(InvalidToken):
        mail.resets.check(token)


def test_a_reset_that_no_worker_saw_meanwhile_is_sent(resets):
    with a_day_ahead(resets):
        resets.resets.request(USER)
    assert after(resets, 1) == {"sent": 1}


def test_a_limit_ends_without_any_worker(resets):
    with a_day_ahead(resets):
        resets.resets.request(USER, client_ip="192.0.2.1")
    resets.advance(61)
    resets.resets.request(USER, client_ip="192.0.2.1")
    with pytest.raises(TooManyRequests):
        resets.resets.request(USER, client_ip="192.0.2.1")


def test_the_ticks_between_fire_and_the_one_that_ran_early_does_not(tmp_path, make_mail):
    mail = at_time(tmp_path, make_mail, schedule="0 */6 * * *")("10T05:00")
    mail.drain()
    with a_day_ahead(mail):
        mail.advance(HOUR)
        assert len(subjects(mail)) == 1
    mail._database.clock.advance(-HOUR)
    assert len(subjects(mail)) == 1
    with mail._database.read() as tx:
        assert ticks.missed(tx) == []
    mail.advance(HOUR)
    sent = []
    for _ in range(6):
        sent.append(len(subjects(mail)))
        mail.advance(6 * HOUR)
    assert sent == [2, 3, 4, 5, 5, 6]
    with mail._database.read() as tx:
        assert len(runs.find(tx, "daily", limit=9)) == 6
