"""sendledger, with its defaults but for the provider's URL and rate."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.harness import SENDLEDGER, ledger
from benchmarks.race import BODY, IN_FLIGHT, SENDER, SUBJECT
from sendledger import Email, SendLedger
from tests.support.brokers import Redis

SETTINGS = """
database = "{database}"
sender = "{sender}"

[providers.main]
type = "resend"
url = "{url}"
api_key = "sample-key"
concurrency = {concurrency}
rate = "1000000/second"
"""


@contextmanager
def sendledger(
    kind: str, folder: Path, url: str, addresses: Sequence[str], *, on_celery: bool = False
) -> Iterator[Sequence[str]]:
    with ExitStack() as stack:
        database = stack.enter_context(ledger(kind, folder))
        settings = SETTINGS.format(database=database, sender=SENDER, url=url, concurrency=IN_FLIGHT)
        if on_celery:
            settings += f'[queue]\ntype = "celery"\nurl = "{stack.enter_context(Redis()).url}"\n'
        (folder / "sendledger.toml").write_text(settings)
        enqueue(folder, addresses)
        yield [*SENDLEDGER, "worker"]


def enqueue(folder: Path, addresses: Sequence[str]) -> None:
    mail = SendLedger.from_config(folder / "sendledger.toml")
    mail.enqueue_many((to, Email(to=to, subject=SUBJECT, text=BODY)) for to in addresses)
    mail.close()
