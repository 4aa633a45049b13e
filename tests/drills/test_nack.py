import pytest

from tests.support.vendors.infrai_queue import InfraiQueues


def test_a_queue_that_ignores_the_delay_fails_and_keeps_only_what_is_not_ours(play, monkeypatch):
    monkeypatch.setenv("INFRAI_TEST_QUEUE", "rehearsal")
    with InfraiQueues(ignore_delay=True, receipt_handles=True) as broker:
        broker.add_queue("rehearsal")
        other = broker.put("rehearsal", {"ids": ["0" * 32]})
        result = play(13, queue=broker.settings())
        assert result.result == "fail"
        assert "ignores the delay" in result.reason
        assert broker.entries("rehearsal") == [other]
        assert other.nacks == 0


@pytest.mark.parametrize("name", ["mail-urgent", " Mail-Dead ", "sendledger-bulk"])
def test_a_queue_for_real_mail_is_refused_before_any_call(play, monkeypatch, name):
    monkeypatch.setenv("INFRAI_TEST_QUEUE", name)
    with InfraiQueues() as broker:
        result = play(13, queue=broker.settings(name="mail"))
        assert result.result == "fail"
        assert "a queue for real mail" in result.reason
        assert not broker.requests
