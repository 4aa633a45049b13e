from types import SimpleNamespace

import pytest

from sendledger.delivery import slots


@pytest.mark.parametrize(("renewed_after", "may_have_lapsed"), [(10, False), (29, True)])
def test_only_a_timely_renewal_lets_a_call_start_after_a_long_fetch(
    monkeypatch, renewed_after, may_have_lapsed
):
    now, claim, own = 0, object(), slots.Slots({})
    monkeypatch.setattr(slots, "time", SimpleNamespace(monotonic=lambda: now, time=lambda: now))
    own.take(claim, slots.Lease(30))
    now = renewed_after
    own.renewed([claim], slots.Lease(30))
    now = 35
    assert own.may_have_lapsed(claim) is may_have_lapsed
