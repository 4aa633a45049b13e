"""sendledger through Celery on Redis, beside a plain Celery worker with one task for each mail.

python -m benchmarks.queues
"""

import statistics
from functools import partial

from benchmarks.harness import DATABASES, show, unwind_on_sigterm
from benchmarks.race import MAILS, lap
from benchmarks.senders.with_celery import celery
from benchmarks.senders.with_sendledger import sendledger

ROUNDS = 3


def main() -> None:
    unwind_on_sigterm()
    senders = {"plain Celery": celery} | {
        f"sendledger on Celery, {kind}": partial(sendledger, kind, on_celery=True)
        for kind in DATABASES
    }
    rounds = [[lap(sender, 0) for sender in senders.values()] for _ in range(ROUNDS)]
    rates = [
        statistics.median(each.per_second for each in laps) for laps in zip(*rounds, strict=True)
    ]
    rows = [
        (name, f"{rate:,.0f}", f"{rate / rates[0]:.1f}")
        for name, rate in zip(senders, rates, strict=True)
    ]
    show(f"{MAILS:,} mails, median of {ROUNDS}", ("Sender", "Mails/s", "× plain Celery"), rows)


if __name__ == "__main__":
    main()
