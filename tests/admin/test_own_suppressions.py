import pytest

from sendledger import InvalidMessage, SuppressionStands
from sendledger.admin import own_suppressions
from sendledger.ledger.shared import audit, suppressions
from tests.support.messages import email


def test_an_application_adds_checks_lists_and_lifts(mail, monkeypatch):
    monkeypatch.setattr(own_suppressions, "_PAGE", 1)
    listed = mail.suppressions
    assert listed.add("Owner1@example.com", scope="non-urgent", note="asked by phone")
    assert not listed.add("owner1@example.com", scope="non-urgent")
    assert listed.add("owner2@example.com")
    assert listed.add("owner2@example.com", scope="bulk")
    assert [each.scope for each in listed.list()] == ["non-urgent", "all", "bulk"]
    for lane in ("urgent", "normal", "bulk"):
        mail.enqueue(email(), key=lane, lane=lane)
        mail.drain()
        is_stopped = bool(listed.check("owner1@example.com", lane=lane))
        assert is_stopped == (mail.status(lane).state == "suppressed") == (lane != "urgent")
    for wrong in ("", "report:none"):
        with pytest.raises(InvalidMessage):
            listed.add("owner1@example.com", scope=wrong)
    assert listed.lift("owner1@example.com") == ["non-urgent"]
    assert listed.lift("owner1@example.com") == []


def test_what_a_person_chose_is_lifted_only_by_force_whichever_came_first(mail):
    for reason in suppressions.PERSONAL:
        before, since = f"before-{reason}@example.com", f"since-{reason}@example.com"
        mail.suppressions.add(since, scope="bulk")
        with mail._database.write() as tx:
            for address in (before, since):
                suppressions.add(tx, address, "bulk", reason)
                suppressions.add(tx, address, "all", "bounced")
        mail.suppressions.add(before, scope="bulk")
        for address in (before, since):
            with pytest.raises(SuppressionStands, match=reason):
                mail.suppressions.lift(address)
            assert mail.suppressions.lift(address, scope="all") == ["all"]
            assert mail.suppressions.lift(address, force=True) == ["bulk"]
            with mail._database.read() as tx:
                assert f"despite: {reason}" in audit.on_target(tx, address)[-1].detail
