"""An application that enqueues throughout: it retries what fails, and repeats old keys."""

import threading

from sendledger import Email, LedgerUnavailable, SendLedger
from tests.chaos.providers import GONE
from tests.support.project import BODY

BATCH = 100
BACKLOG = 500
TRICKLE = 40
GONE_ONE_IN = 100


def address(number):
    """It is the message's key too."""
    return f"{GONE if number % GONE_ONE_IN == 7 else 'owner'}{number}@example.com"


class Application(threading.Thread):
    def __init__(self, project, random):
        super().__init__(daemon=True)
        self.allowance = 0  # How many messages to have enqueued.
        self.keep_busy = False  # Go past the allowance, slowly, rather than let workers run dry.
        self.enqueued = 0  # Those that the ledger has acknowledged.
        self.forgotten = []  # Acknowledged keys that a repeat found missing.
        self.error = None
        self._unacknowledged = 0
        self._finishing = False
        self._project, self._random = project, random
        self._mail = SendLedger(project.wiring)
        self._stopping = threading.Event()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def finish(self):
        """End once what has been begun is acknowledged."""
        self._finishing = True

    def stop(self):
        self._stopping.set()
        self.join(30)

    def run(self):
        while not self._stopping.wait(0.02):
            if self._finishing and not self._unacknowledged:
                return
            try:
                self._unacknowledged = self._unacknowledged or self._wanted()
                if self._unacknowledged:
                    self._enqueue(self._unacknowledged)
                    self._unacknowledged = 0
            except LedgerUnavailable:
                continue  # It may have been committed; the same keys go again.
            except Exception as error:
                self.error = error
                return

    def _wanted(self):
        queued = self._project.counts().get("queued", 0)
        if self.enqueued < self.allowance:
            return min(BATCH, self.allowance - self.enqueued) if queued < BACKLOG else 0
        self._stopping.wait(0.15)
        return TRICKLE if self.keep_busy and queued < TRICKLE else 0

    def _enqueue(self, count):
        old = self._random.sample(range(self.enqueued), min(self.enqueued, 5))
        numbers = [*old, *range(self.enqueued, self.enqueued + count)]
        emails = {to: Email(to=to, subject="Statement", text=BODY) for to in map(address, numbers)}
        answers = self._mail.enqueue_many(emails)
        self.forgotten += [each.key for each in answers[: len(old)] if each.created]
        self.enqueued += count
