"""Running a worker until the work is done, or until waiting longer would not help."""

import asyncio
import math
import time
from collections.abc import Callable

from sendledger.core.errors import LedgerUnavailable
from sendledger.delivery.backlog import summarize_backlog
from sendledger.delivery.periodic import wait_for
from sendledger.delivery.worker import POLL, Worker

DEFAULT_WAIT = 600.0


async def drain(
    worker: Worker, wait: float = DEFAULT_WAIT, skip: Callable[[float], None] | None = None
) -> list[str]:
    """Run the worker, and return the reasons why messages are left, if any are.

    It waits for what falls due within `wait` seconds of the last progress. Given `skip`, it calls
    that to move the clock instead of sleeping.
    """
    running = asyncio.create_task(worker.run())
    try:
        await _until_stuck(worker, running, wait, skip)
        for task in worker.periodic_tasks:
            if task.can_wait:
                await task.finish()
        await asyncio.gather(*(t.last_call() for t in worker.periodic_tasks if t.last_call))
    finally:
        worker.stop()
        await running
    return (await asyncio.to_thread(summarize_backlog, worker.context, worker.scope)).reasons


def spare_first_turns(worker: Worker) -> None:
    """For tests' short drains, whose work would double if each task also ran at the start."""
    for task in worker.periodic_tasks:
        task.starts_late = not (task.last_call or task.on_commit)


async def _until_stuck(
    worker: Worker, running: asyncio.Task[None], wait: float, skip: Callable[[float], None] | None
) -> None:
    unfinished, deadline = math.inf, math.inf
    while await _until_idle(worker, running, wait):
        began = time.monotonic()
        if await _finish_tasks(worker):
            worker.look_again()
            continue
        try:
            ahead = await asyncio.to_thread(summarize_backlog, worker.context, worker.scope)
        except LedgerUnavailable:
            worker.look_again()
            continue
        if ahead.unfinished != unfinished:
            unfinished, deadline = ahead.unfinished, ahead.now + wait
        # Whatever is due now is still done, even if `wait` is zero.
        if ahead.next_at > deadline or (ahead.now > deadline + POLL and worker.idle.is_set()):
            return
        if skip and ahead.next_at > ahead.now:
            skip(ahead.next_at - ahead.now)
        else:  # Summarizing a long backlog is slow, so it is done less often.
            pause = max(min(ahead.next_at - ahead.now, POLL), 0.05, 4 * (time.monotonic() - began))
            await asyncio.wait([running], timeout=min(pause, 2 * POLL))
        worker.look_again()


async def _until_idle(worker: Worker, running: asyncio.Task[None], wait: float) -> bool:
    """False once the worker is stopping, or has not reached the ledger for too long."""
    patience = max(wait, worker.context.database.timeout)
    while not (worker.stopping or running.done()):
        if worker.idle.is_set():
            return True
        if time.monotonic() - worker.progressed_at > patience:
            return False
        await wait_for(worker.idle, POLL)
    return False


async def _finish_tasks(worker: Worker) -> bool:
    """Run each periodic task dry. Returns whether any did work that another may act on."""

    def steps_done() -> int:
        return sum(task.steps_done for task in worker.periodic_tasks if not task.optional)

    before = steps_done()
    for task in worker.periodic_tasks:
        if not (task.can_wait or task.last_call):
            await task.finish()
    return steps_done() != before
