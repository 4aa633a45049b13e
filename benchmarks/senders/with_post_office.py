"""django-post-office: `send_queued_mail` in one process, with a thread for each call in flight.

Over HTTP a small backend keeps a connection open for each thread; over SMTP it is Django's own.
Threads and connections are made anew for each batch, so a batch is ten times the default.
It logs failures only, which spares it a row for each mail. It runs on SQLite, which syncs each
commit and is as fast for it as PostgreSQL.
"""

import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.race import BODY, IN_FLIGHT, SENDER, SUBJECT

BATCH = 1000

SETTINGS = """
from django.core.mail.utils import DNS_NAME

DNS_NAME._fqdn = "localhost"  # Or Django would ask DNS for it.
SECRET_KEY = "only for this benchmark"
INSTALLED_APPS = ["post_office"]
TEMPLATES = [{{"BACKEND": "django.template.backends.django.DjangoTemplates"}}]
DATABASES = {{"default": {{"ENGINE": "django.db.backends.sqlite3", "NAME": "mail.db"}}}}
EMAIL_HOST, EMAIL_PORT = "127.0.0.1", {port}
POST_OFFICE = {{
    "BACKENDS": {{"default": {backend!r}}},
    "BATCH_SIZE": {batch},
    "THREADS_PER_PROCESS": {threads},
    "LOG_LEVEL": 1,
}}
"""

BACKEND = """
import requests
from django.conf import settings
from django.core.mail.backends.base import BaseEmailBackend

URL = f"http://{settings.EMAIL_HOST}:{settings.EMAIL_PORT}/emails"


class Http(BaseEmailBackend):
    def open(self):
        self.session = requests.Session()
        self.session.trust_env = False

    def close(self):
        self.session.close()

    def send_messages(self, messages):
        for each in messages:
            mail = {"from": each.from_email, "to": each.to, "subject": each.subject}
            self.session.post(URL, json=mail | {"text": each.body}, timeout=20).raise_for_status()
        return len(messages)
"""

ENQUEUE = """
import json, pathlib
from django.core.management import call_command
from post_office import mail

call_command("migrate", verbosity=0)
mail.send_many(json.loads(pathlib.Path("mails.json").read_text()))
"""


@contextmanager
def post_office(
    folder: Path,
    url: str,
    addresses: Sequence[str],
    *,
    batch: int = BATCH,
    in_flight: int = IN_FLIGHT,
) -> Iterator[Sequence[str]]:
    is_smtp = url.startswith("smtp:")
    settings = SETTINGS.format(
        port=urlsplit(url).port,
        backend="django.core.mail.backends.smtp.EmailBackend" if is_smtp else "backend.Http",
        batch=batch,
        threads=in_flight,
    )
    (folder / "settings.py").write_text(settings)
    (folder / "backend.py").write_text(BACKEND)
    mail = {"sender": SENDER, "subject": SUBJECT, "message": BODY}
    mails = [mail | {"recipients": [address]} for address in addresses]
    (folder / "mails.json").write_text(json.dumps(mails))
    subprocess.run(django("shell", "-v0", "-c", ENQUEUE), cwd=folder, check=True, timeout=300)
    yield django("send_queued_mail", "--lockfile", str(folder / "sending"))


def django(*arguments: str) -> list[str]:
    return [sys.executable, "-m", "django", *arguments, "--settings", "settings"]
