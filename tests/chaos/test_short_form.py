"""The campaign in small: every kind of fault and every kind of provider, once."""

import shutil
import tempfile
from pathlib import Path

import pytest

from tests.chaos import campaign, clocks, faults
from tests.chaos.scenarios import FULL, SHORT
from tests.support import postgres
from tests.support.missing import missing

MESSAGES = 2000


@pytest.mark.parametrize("scenario", SHORT, ids=lambda each: each.name)
def test_under_faults_nothing_is_lost_or_sent_twice(scenario):
    if not clocks.find_library():
        missing("libfaketime", clocks.HOW_TO_INSTALL)
    if scenario.database == "postgres" and not postgres.find_programs():
        missing("PostgreSQL", postgres.HOW_TO_INSTALL)
    folder = Path(tempfile.mkdtemp(prefix="sendledger-chaos-"))
    folder.chmod(0o711)  # PostgreSQL's account could not enter `tmp_path`.

    verdict = campaign.run(scenario, MESSAGES * scenario.share // 100, 1, folder / scenario.name)

    assert verdict.breaches == [], f"The logs are in {folder}."
    assert all(verdict.landed[faults.name_of(fault)] for fault in scenario.faults)
    shutil.rmtree(folder)


@pytest.mark.parametrize("form", [SHORT, FULL], ids=["short", "full"])
def test_each_form_plans_every_fault_and_has_every_kind_of_provider(form):
    assert {fault for each in form for fault in each.faults} == set(faults.ALL)
    assert len({each.provider for each in form}) == 3
    assert sum(each.share for each in form) == 100
