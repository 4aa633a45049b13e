"""Throwaway Redis and RabbitMQ servers on loopback, for tests and benchmarks."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import amqp
import redis

from tests.support.ports import free_port
from tests.support.waiting import wait_until

# The server goes once this shell's input ends, even when its owner gets SIGKILL.
_JANITOR = '"$@" </dev/null & read -r _; kill -KILL 0'


class Broker:
    """Runs inside a `with` block and leaves nothing behind."""

    package: str
    program: str | None

    def __init__(self):
        self.port = free_port()

    def __enter__(self):
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="broker-")))
            self._running = stack.enter_context(ExitStack())
            self.start()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def settings(self, **more):
        """A `[queue]` table."""
        return {"type": "celery", "url": self.url, **more}

    def start(self):
        raise NotImplementedError

    def crash(self):
        self._running.close()

    def _run(self, *command, env=None):
        log = self._running.enter_context((self.folder / "log").open("ab"))
        process = subprocess.Popen(
            ["sh", "-c", _JANITOR, "sh", *map(str, command)],
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            cwd=self.folder,
            env=os.environ | (env or {}),
            start_new_session=True,  # A process group of its own, which the janitor ends.
        )
        self._running.enter_context(process)

    def _wait_for(self, port):
        def listens():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_until(listens, 90, show=(self.folder / "log").read_text)


class Redis(Broker):
    package = "redis-server"
    program = shutil.which("redis-server")

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}/0"

    def start(self):
        self._run(self.program, "--bind", "127.0.0.1", "--port", self.port, "--save", "")
        self._wait_for(self.port)

    def waiting(self, queue):
        with redis.Redis.from_url(self.url) as client:
            return client.llen(queue)

    def flush(self, queue):
        with redis.Redis.from_url(self.url) as client:
            client.flushall()


class RabbitMQ(Broker):
    package = "rabbitmq-server"
    # Debian's wrapper on the PATH would switch to the system's user and folders.
    program = shutil.which("rabbitmq-server", path=f"/usr/lib/rabbitmq/bin:{os.environ['PATH']}")

    @property
    def url(self):
        return f"amqp://guest:guest@127.0.0.1:{self.port}//"

    def start(self):
        epmd = free_port()
        env = {
            "HOME": str(self.folder),
            "ERL_EPMD_PORT": str(epmd),
            "RABBITMQ_NODENAME": "sendledger@localhost",
            "RABBITMQ_NODE_IP_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODE_PORT": str(self.port),
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "data"),
            "RABBITMQ_LOG_BASE": str(self.folder),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.folder / "plugins"),
            "RABBITMQ_CONFIG_FILE": str(self.folder / "rabbitmq"),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": (
                "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} "
                "+sbwt none +sbwtdcpu none +sbwtdio none"
            ),
        }
        # Started here, because Erlang would leave its own running as a daemon.
        self._run("epmd", "-address", "127.0.0.1", "-port", epmd)
        self._wait_for(epmd)
        self._run(self.program, env=env)
        self._wait_for(self.port)

    def waiting(self, queue):
        with amqp.Connection(f"127.0.0.1:{self.port}") as connection:
            try:
                return connection.channel().queue_declare(queue, passive=True).message_count
            except amqp.NotFound:
                return 0

    def flush(self, queue):
        with amqp.Connection(f"127.0.0.1:{self.port}") as connection:
            connection.channel().queue_purge(queue)
