"""examples/bullmq, run as its README says, on a real Redis."""

import shutil
from functools import partial

import pytest

from tests.support.examples import Example, tries
from tests.support.missing import missing
from tests.support.server import SEND_KEY


@pytest.fixture
def example(tmp_path, redis):
    if not (shutil.which("node") and shutil.which("npm")):
        missing("Node.js", "apt-get install nodejs npm")
    example = Example("bullmq", tmp_path)
    quietly = {"audit": "false", "fund": "false", "ignore_scripts": "true"}
    installed = example.run("npm install", **{f"npm_config_{k}": v for k, v in quietly.items()})
    assert installed.returncode == 0, installed.stderr
    return example


def test_a_job_that_runs_twice_mails_once_and_a_refused_one_is_not_retried(example, redis, shop):
    run = partial(example.run, REDIS_URL=redis.url, MAIL_URL=shop.url, MAIL_KEY=SEND_KEY)

    first = run("node demo.js 1042 buyer@example.com")
    example.assert_printed_as_documented(first)
    assert tries(first) == 2
    assert shop.copies() == {"buyer@example.com": 1}

    second_job = run("node demo.js 1042 buyer@example.com")
    assert (second_job.returncode, second_job.stdout.count("created: false")) == (0, 1)

    for arguments, status in [("1042 other@example.com", 409), ("1043 not-an-address", 422)]:
        refused = run(f"node demo.js {arguments}")
        assert (refused.returncode, tries(refused)) == (1, 1)
        assert f"sendledger answered {status}" in refused.stdout
    assert shop.copies() == {"buyer@example.com": 1}
