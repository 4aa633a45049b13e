"""One owner's trouble must not stop a run, whatever the provider demands of a mail."""

from contextlib import closing
from datetime import date

import pytest

from sendledger import InputError
from sendledger.admin import history
from sendledger.ledger.messages.queries import Filter
from tests.support.adapters import Deployment
from tests.support.plans import write_files

ROWS = """Owner,Email,Accountant
1,ann@example.com,
2,bob.example.com,acc@example.com
3,,
4,josé@example.com,
5,eve@example.com,
"""


@pytest.fixture
def build(tmp_path, sqlite_url):
    def build(type, sender="office@example.com"):
        files = {"roll.csv": ROWS, "t/subject.txt": "Rent", "t/body.txt": "Paid."}
        files |= {f"packets/{owner}.txt": "Paid." for owner in (1, 2, 3, 4)}
        write_files(tmp_path, files)
        report = {"source": "roll.csv", "group_by": "owner", "to": "email", "template": "t"}
        report |= {"cc": "accountant", "files": "packets/{owner}.txt", "approval": "always"}
        settings = {
            "providers": {"main": {"type": type, "api_key": "key", "url": "http://127.0.0.1:9"}},
            "sender": sender,
            "reports": {"daily": report},
        }
        with closing(Deployment(tmp_path, database=sqlite_url, templates=".", **settings)) as mail:
            mail._wiring.reports.run("daily", date(2026, 5, 31))
            found = history.matching(mail._database, Filter(states=("held", "dead")))
        return [each.reason or each.state for each in found]

    return build


@pytest.mark.parametrize("type", ["resend", "sendgrid"])
def test_a_bad_address_or_a_missing_file_makes_only_one_dead_letter(build, type):
    assert build(type) == ["held", *["invalid_address"] * 3, "file_problem"]


def test_what_the_provider_refuses_whatever_the_address_stops_the_run(build):
    with pytest.raises(InputError, match="row 2: Resend cannot carry"):
        build("resend", sender="josé@example.com")
