from contextlib import closing

import pytest

from sendledger.drills import steps
from sendledger.drills.scratch import Scratch
from sendledger.settings import parse_settings


@pytest.fixture
def play(tmp_path):
    """`play(3, delivery=…)` runs one step in this process, for a user with these settings."""

    def run(number, **values):
        settings = parse_settings(values, tmp_path)
        with closing(Scratch(settings)) as scratch:
            return steps.run(number, settings, scratch)

    return run
