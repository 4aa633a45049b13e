"""examples/temporal, run as its README says, on a real development server."""

import os
import shutil
from functools import partial

import pytest

from tests.support.brokers import Broker
from tests.support.examples import ROOT, Example, tries
from tests.support.missing import missing


class Temporal(Broker):
    # .ci/run installs it in .tools.
    program = shutil.which("temporal", path=f"{ROOT / '.tools/bin'}:{os.environ['PATH']}")

    def start(self):
        flags = ["--headless", "--ip", "127.0.0.1", "--port", self.port]
        env = {"TEMPORAL_VERSION_CHECK_DISABLED": "1", "HOME": str(self.folder)}
        self._run(self.program, "server", "start-dev", *flags, env=env)
        self._wait_for(self.port)


@pytest.fixture
def temporal():
    if Temporal.program is None:
        missing("The Temporal CLI", "micromamba create -p ./.tools -c conda-forge temporalio-cli")
    with Temporal() as server:
        yield f"127.0.0.1:{server.port}"


def test_an_activity_that_runs_twice_mails_once_and_a_refused_one_is_not_retried(
    temporal, shop, tmp_path
):
    example = Example("temporal", tmp_path)
    run = partial(example.run, TEMPORAL_ADDRESS=temporal)

    first = run("python demo.py 1042 buyer@example.com")
    example.assert_printed_as_documented(first)
    assert tries(first) == 2

    for arguments, error in [
        ("1042 other@example.com", "KeyConflict"),
        ("1043 not-an-address", "InvalidAddress"),
    ]:
        refused = run(f"python demo.py {arguments}")
        assert (refused.returncode, tries(refused)) == (1, 1)
        assert f"failed: {error}" in refused.stdout
    assert shop.copies() == {"buyer@example.com": 1}
