from types import SimpleNamespace

import pytest

from sendledger.delivery import slots
from sendledger.ledger.messages.claims import Capacity
from sendledger.ledger.messages.group_commit import GroupCommit
from tests.support.messages import enqueue


@pytest.mark.parametrize("was_reaped", [False, True])
def test_a_call_starts_after_a_long_fetch_only_if_its_lease_was_renewed(
    mail, monkeypatch, was_reaped
):
    def commit(**work):
        context = mail._wiring.context
        group_commit = GroupCommit(context.policies, context.default_policy, **work)
        with mail._database.write("send") as tx:
            group_commit.run(tx)
        return group_commit

    now, own = 0, slots.Slots({})
    monkeypatch.setattr(slots, "time", SimpleNamespace(monotonic=lambda: now, time=lambda: now))
    enqueue(mail, 1)
    [claim] = commit(capacities={mail.provider.name: Capacity(1, 1, 1e6)}).claims
    own.take(claim, slots.Lease(30))
    if was_reaped:  # The database's clock has jumped, and the worker's has not.
        mail.advance("1h")
        assert commit(reap=True).lapsed == [claim.id]
    now = 10
    own.renewed([claim], slots.Lease(30), commit(renewals=[claim]).renewed)
    now = 35
    assert own.may_have_lapsed(claim) is was_reaped
