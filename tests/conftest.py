"""Fixtures for every test: databases, background processes and a clean environment."""

import gc
import itertools
import logging
import os
import shutil
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from sendledger.ledger.db import schema
from sendledger.ledger.db.database import Database
from sendledger.testing import TestLedger
from tests.support import shortcuts
from tests.support.adapters import Deployment
from tests.support.brokers import RabbitMQ, Redis
from tests.support.dovecot import Dovecot
from tests.support.messages import SECRET
from tests.support.missing import missing
from tests.support.postgres import HOW_TO_INSTALL, Postgres, ThrowawayPostgres, find_programs
from tests.support.processes import Background
from tests.support.tiers import is_system_test

# Read on import, because `clean_environment` removes it before a test asks for a server.
GIVEN_POSTGRES = os.environ.get("SENDLEDGER_TEST_POSTGRES")

# On import, so that no server or process that a test starts inherits this machine's proxy.
for variable in [name for name in os.environ if name.lower().endswith("_proxy")]:
    del os.environ[variable]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_configure():
    gc.set_threshold(50_000)  # Most of what is made either stays, or is freed without a collection.


@pytest.hookimpl(tryfirst=True)  # Before `-m` chooses among them.
def pytest_collection_modifyitems(items):
    for item in items:
        if is_system_test(item) or item.get_closest_marker("system"):
            item.add_marker(pytest.mark.system)
        elif {"database_url", "sqlite_url"} & set(item.fixturenames):
            item.add_marker(pytest.mark.on_sqlite)


def pytest_collection_finish():
    # Otherwise every full garbage collection walks all the libraries that the tests import.
    gc.freeze()


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    """Keep a developer's own settings and credentials out of the tests."""
    for name in list(os.environ):
        if name.startswith(
            (
                "SENDLEDGER_",
                "INFRAI_",
                "AWS_",
                "RESEND_",
                "POSTMARK_",
                "MAILGUN_",
                "SENDGRID_",
                "TWILIO_",
            )
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "testing")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)


@pytest.fixture(autouse=True)
def put_logging_back(monkeypatch):
    """Commands set up logging for the whole process, which would hide later tests' log lines."""
    logger = logging.getLogger("sendledger")
    level = logger.level
    monkeypatch.setattr(logger, "handlers", list(logger.handlers))
    monkeypatch.setattr(logger, "propagate", logger.propagate)
    monkeypatch.setattr(logging, "lastResort", logging.lastResort)
    yield
    logger.setLevel(level)
    logging.captureWarnings(False)


@pytest.fixture(scope="session", autouse=True)
def take_shortcuts():
    with pytest.MonkeyPatch.context() as patch:
        shortcuts.compile_sql_once(patch)
        shortcuts.compile_mail_once(patch)
        shortcuts.build_the_command_line_once(patch)
        patch.setattr(schema, "upgrade", shortcuts.copying(schema.upgrade))
        yield


@pytest.fixture
def real_migrations(take_shortcuts, monkeypatch):
    """For tests of setting up a ledger. Elsewhere, a new one on SQLite is a copy."""
    monkeypatch.setattr(schema, "upgrade", schema.upgrade.__wrapped__)


@pytest.fixture(scope="session")
def postgres():
    """The server that tests share: the one at SENDLEDGER_TEST_POSTGRES, or a throwaway."""
    if GIVEN_POSTGRES:
        yield Postgres(GIVEN_POSTGRES)
    else:
        with _throwaway() as server:
            yield server


@pytest.fixture
def own_postgres():
    """A server that this test alone uses, and may stop, crash and start."""
    with _throwaway() as server:
        yield server


@pytest.fixture
def redis():
    """A server that this test alone uses."""
    with _broker(Redis) as server:
        yield server


@pytest.fixture(scope="session")
def rabbitmq():
    """Slow to start, so tests share it, each with queue names of its own."""
    with _broker(RabbitMQ) as server:
        yield server


@pytest.fixture(scope="session")
def dovecot():
    with _broker(Dovecot) as server:
        yield server


@pytest.fixture
def imap_mailbox(dovecot):
    """An IMAP account that this test alone uses, with an inbox and a Sent folder."""
    return dovecot.mailbox()


def _broker(kind):
    if kind.program is None:
        missing(kind.__name__, f"sudo apt-get install {kind.package}")
    return kind()


@pytest.fixture
def postgres_url(postgres, request):
    wants_ledger = "ledger_url" in request.fixturenames
    original = request.getfixturevalue("new_postgres_ledger") if wants_ledger else None
    with postgres.database(copy_of=original) as url:
        yield url


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'ledger.db'}"


@pytest.fixture(params=["sqlite", "postgres"])
def database_url(request):
    """An empty database; the test runs once on each kind."""
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
def spawn(tmp_path, tmp_path_factory):
    """`spawn("worker", env=...)` starts the command line, and kills it when the test ends."""
    logs = tmp_path_factory.mktemp("processes")
    numbers = itertools.count(1)

    def start(*args, cwd=tmp_path, env=None):
        process = Background(*args, log=logs / f"{next(numbers)}.log", cwd=cwd, env=env)
        stack.callback(_show_output, process)
        return stack.enter_context(process)

    with ExitStack() as stack:
        yield start


def _show_output(process):
    # pytest displays this only for a test that failed.
    print(f"--- end of {process.log} (exit {process.returncode})\n{process.output()[-4000:]}")


def _throwaway():
    if find_programs() is None:
        missing("PostgreSQL", HOW_TO_INSTALL)
    return ThrowawayPostgres()


@pytest.fixture(scope="session")
def new_sqlite_ledger(tmp_path_factory):
    """The file of an empty ledger. Copying it is much quicker than running every migration."""
    path = tmp_path_factory.mktemp("new") / "ledger.db"
    with closing(Database(f"sqlite:///{path}")) as database:
        database.open()
    return path


@pytest.fixture(scope="session")
def new_postgres_ledger(postgres):
    with postgres.database() as url:
        with closing(Database(url)) as database:
            database.open()
        yield url


@pytest.fixture
def ledger_url(database_url, new_sqlite_ledger):
    """`database_url`, for a test that does not care how the ledger's tables came to be there."""
    path = Path(database_url.removeprefix("sqlite:///"))
    if database_url.startswith("sqlite") and not path.exists():
        shutil.copy(new_sqlite_ledger, path)
    return database_url


@pytest.fixture
def make_mail(ledger_url):
    """Makes `TestLedger`s that share one database, as the processes of a deployment do."""
    with ExitStack() as stack:
        yield lambda *args, **settings: stack.enter_context(
            TestLedger(*args, **{"database": ledger_url, "secret_keys": [SECRET], **settings})
        )


@pytest.fixture
def mail(make_mail):
    return make_mail()


@pytest.fixture
def deploy(ledger_url, tmp_path):
    """Like `make_mail`, but with the providers that the settings name."""
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(
            closing(Deployment(tmp_path, database=ledger_url, **settings))
        )
