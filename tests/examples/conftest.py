from types import SimpleNamespace

import pytest

from tests.support.project import Project
from tests.support.server import API_KEYS, Server
from tests.support.smtp_server import SmtpServer
from tests.support.waiting import wait_until


@pytest.fixture
def shop(tmp_path, sqlite_url):
    """`sendledger serve` in `tmp_path`, sending to a real SMTP server."""

    def copies():
        """Once nothing is left to send, so that a second copy cannot be on its way."""
        wait_until(lambda: set(project.counts()) == {"sent"}, 30, show=server.process.output)
        return smtp.copies()

    with (
        SmtpServer() as smtp,
        Project(tmp_path, sqlite_url, smtp={"url": smtp.url}, api_keys=API_KEYS) as project,
        Server(tmp_path) as server,
    ):
        yield SimpleNamespace(url=server.url, copies=copies)
