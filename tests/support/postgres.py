"""PostgreSQL for tests and benchmarks: a throwaway server, or databases on a given one."""

import os
import pwd
import shutil
import subprocess
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import psycopg
from sqlalchemy import make_url

from tests.support.ports import free_port

HOW_TO_INSTALL = "sudo apt-get install postgresql"

# Runs once its input ends, so the server and its files go even when their owner gets SIGKILL.
_JANITOR = 'read -r _; "$1" stop --pgdata "$2/data" --mode immediate; rm -rf "$2"'


def find_programs() -> Path | None:
    """The folder of the newest installed server's programs. Debian keeps it off PATH."""
    debian = list(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if debian:
        return max(debian, key=lambda initdb: float(initdb.parts[-3])).parent
    on_path = shutil.which("initdb")
    return Path(on_path).resolve().parent if on_path else None


class Postgres:
    """A running server, reached at `url` as a role that may create databases."""

    _how_to_copy = ""

    def __init__(self, url: str) -> None:
        self.url = url

    def create_database(self, copy_of: str | None = None) -> str:
        """Make a database, empty or like the one at `copy_of`, and return its URL."""
        template = make_url(copy_of).database if copy_of else "template0"
        name = f"sendledger_test_{uuid.uuid4().hex}"
        self._execute(
            f"CREATE DATABASE {name} TEMPLATE {template} ENCODING 'UTF8' {self._how_to_copy}"
        )
        return make_url(self.url).set(database=name).render_as_string(hide_password=False)

    def drop_database(self, url: str) -> None:
        """Drop a database from `create_database`, ending any connections left open to it."""
        self._execute(f"DROP DATABASE {make_url(url).database} WITH (FORCE)")

    @contextmanager
    def database(self, copy_of: str | None = None) -> Iterator[str]:
        """The URL of a new database that lasts as long as the block."""
        url = self.create_database(copy_of)
        try:
            yield url
        finally:
            self.drop_database(url)

    def _execute(self, statement: str) -> None:
        with psycopg.connect(self.url, autocommit=True, connect_timeout=10) as connection:
            connection.execute(statement)


class ThrowawayPostgres(Postgres):
    """A private server that runs inside a `with` block and leaves nothing behind.

    `durable` turns fsync on, as benchmarks need. Without it commits still survive `crash()`:
    only a power cut would lose them.
    """

    def __init__(self, *, durable: bool = False) -> None:
        programs = find_programs()
        if programs is None:
            raise RuntimeError(f"PostgreSQL is not installed. Install it with: {HOW_TO_INSTALL}")
        self.port = free_port()
        self._programs = programs
        self._durable = durable
        self._account = _unprivileged_account()
        super().__init__(f"postgresql://postgres@127.0.0.1:{self.port}/postgres")

    def __enter__(self) -> Self:
        self.folder = Path(tempfile.mkdtemp(prefix="sendledger-postgres-"))
        if self._account:
            os.chown(self.folder, self._account["user"], self._account["group"])
        self._janitor = subprocess.Popen(
            ["sh", "-c", _JANITOR, "janitor", self._programs / "pg_ctl", self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,  # Out of reach of Ctrl-C.
            **self._account,
        )
        try:
            self._initialise()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._janitor.communicate(b"\n", timeout=90)

    def start(self) -> None:
        """Start again with the same data and port; return once connections are accepted."""
        self._run("pg_ctl", "start", "--wait", "--log=server.log")

    def stop(self) -> None:
        """Shut down cleanly, ending open connections."""
        self._run("pg_ctl", "stop", "--wait", "--mode=fast")

    def crash(self) -> None:
        """Stop with no checkpoint, so that the next start has to recover."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def log(self) -> str:
        """What the server has logged so far."""
        path = self.folder / "server.log"
        return path.read_text(errors="replace") if path.exists() else ""

    def _initialise(self) -> None:
        self._run(
            "initdb",
            "--username=postgres",
            "--auth=trust",
            "--encoding=UTF8",
            "--locale=C",
            "--no-sync",
        )
        # Since version 15 a new database is written through the log, which takes twice as long.
        # Copying its files forces checkpoints, but those cost little without fsync.
        if not self._durable and int((self.folder / "data" / "PG_VERSION").read_text()) >= 15:
            self._how_to_copy = "STRATEGY FILE_COPY"
        with (self.folder / "data" / "postgresql.conf").open("a") as settings:
            settings.write(
                "listen_addresses = '127.0.0.1'\n"
                f"port = {self.port}\n"
                "unix_socket_directories = ''\n"
                "max_connections = 200\n"
                f"fsync = {'on' if self._durable else 'off'}\n"
            )

    def _run(self, program: str, *args: str) -> None:
        result = subprocess.run(
            [self._programs / program, f"--pgdata={self.folder / 'data'}", *args],
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=90,
            **self._account,
        )
        if result.returncode:
            raise RuntimeError(f"{program} {' '.join(args)} failed:\n{result.stderr}{self.log()}")


def _unprivileged_account() -> dict[str, Any]:
    """Arguments for `subprocess` that give up root, under which PostgreSQL refuses to run."""
    if os.geteuid() != 0:
        return {}
    try:
        account = pwd.getpwnam("postgres")
    except KeyError:
        account = pwd.getpwnam("nobody")
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
