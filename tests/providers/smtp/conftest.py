from contextlib import AsyncExitStack

import pytest

from sendledger.providers.smtp import SmtpProvider, SmtpSettings
from tests.support.smtp_server import SmtpServer


@pytest.fixture(params=["pipelining", "one by one"])
async def smtp(request):
    """Start a server with the options in `server`, and make a provider for it from the rest."""
    async with AsyncExitStack() as stack:

        def start(server=None, **settings):
            running = stack.enter_context(SmtpServer(**server or {}))
            running.pipelining = request.param == "pipelining"
            settings = {"url": running.url, "ca_file": running.ca_file, **settings}
            provider = SmtpProvider("main", SmtpSettings(**settings))
            stack.push_async_callback(provider.close)
            return running, provider

        yield start
