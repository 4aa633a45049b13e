"""Histories that are worth keeping. Each is judged at every step, and to its end."""

import pytest

from sendledger.reports.entry import Entry
from sendledger.reports.keys import slot_of
from tests.promise.deployment import Setup

DAY = "2031-03-03"
ONE_MESSAGE = ("enqueue", "receipt", ["a@example.com"])


def test_a_claim_that_is_rolled_back_and_then_committed_unseen_is_given_back_once(play):
    history = play(
        Setup(),
        ONE_MESSAGE,
        ("commit", 0, 1, "rolled back"),
        ("commit", 0, 1, "reply lost"),
        ("send", 0, "accepted"),
    )

    attempts = history.judge.messages["receipt"].history
    assert [each["outcome"] for each in attempts] == ["not_started", "accepted"]


def test_a_provider_that_keeps_saying_retry_at_once_is_not_called_in_a_busy_loop(play):
    history = play(Setup(), ONE_MESSAGE, *[("send", 0, "retry at once")] * 20, to_the_end=False)

    assert 2 <= history.judge.messages["receipt"].attempts < 10


@pytest.mark.parametrize("provider", ["keyed", "searchable"])
def test_a_restore_does_not_repeat_what_a_forgotten_correction_sent(play, provider):
    history = play(
        Setup(provider),
        ("run", DAY),
        ("back_up",),
        ("correct", DAY),
        ("send", 0, "accepted"),
        ("restore",),
        ("wait", 1000),
        ("look_up", 0),
        ("send", 0, "accepted"),
        to_the_end=False,
    )

    assert len(history.provider.copies) == 3
    assert history.judge.runs["daily", DAY, 1].awaits_approval


def test_a_correction_does_not_lose_a_copy_whose_call_turns_out_never_to_have_started(play):
    history = play(Setup(), ("run", DAY), ("commit", 0, 3), ("wait", 60), ("correct", DAY))

    assert len(history.provider.copies) == 3


def test_an_outbox_row_that_was_restored_while_the_clock_ran_ahead_does_not_wait_a_day(play):
    row = ("insert", "receipt", ["a@example.com"])

    history = play(Setup("keyed"), ("clock_ahead",), row, ("back_up",), ("restore",))

    assert len(history.provider.copies) == 1


def test_a_double_click_on_resend_and_a_lost_reply_make_one_more_copy(play):
    click = ("send_again", "receipt")
    sent, lost = ("send", 0, "accepted"), ("send", 0, "taken, no reply")

    history = play(Setup("keyed"), ONE_MESSAGE, click, sent, click, click, lost, click)

    assert len(history.provider.copies) == 2


@pytest.mark.parametrize("under_way", [("send", 0, "deferred"), ("commit", 1, 1)])
def test_a_report_that_is_sent_again_does_not_overtake_its_correction(play, under_way):
    key = f"daily/{DAY}/r1/{slot_of(Entry('a', 'a@example.com', '', None))}"
    asked = [("run", DAY), ("send", 0, "accepted"), ("send_again", key), under_way]
    corrected = [("edit", "a", "figure"), ("correct", DAY), ("send", 0, "accepted")]

    history = play(Setup(), *asked, *corrected)

    assert history.reached["sent again"] == history.reached["corrected copy"] == 1
