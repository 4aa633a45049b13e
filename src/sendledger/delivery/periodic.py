"""Periodic tasks that a worker runs beside sending. A failure is logged and tried again."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from sendledger.logs import describe, log

FIRST_TURN = 2


@dataclass(slots=True)
class PeriodicTask:
    name: str
    every: float
    #: Does one short piece of work, and returns whether to call it again at once.
    step: Callable[[], Awaitable[object]]
    #: Also run it whenever someone commits to the ledger.
    on_commit: bool = False
    #: A drain runs an optional task when it is due, but does not keep going for its sake.
    optional: bool = False
    #: No message waits for it. It stays out of a worker's first seconds, and a drain runs it last.
    can_wait: bool = False
    #: It stays out of a worker's first seconds, though a drain still runs it whenever it is idle.
    starts_late: bool = False
    #: A drain awaits this at its end, and never waits for `step`, which may be slow.
    last_call: Callable[[], Awaitable[None]] | None = None
    #: Frees what it holds, once the worker has stopped.
    close: Callable[[], Awaitable[None]] | None = None
    halted: bool = False
    steps_done: int = 0
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    _woken: asyncio.Event = field(default_factory=asyncio.Event)

    @classmethod
    def blocking(
        cls, name: str, every: float, step: Callable[[], object], *, on_commit: bool = False
    ) -> "PeriodicTask":
        return cls(name, every, lambda: asyncio.to_thread(step), on_commit)

    def wake(self) -> None:
        self._woken.set()

    async def finish(self) -> None:
        """Call `step` until it has nothing left to do."""
        async with self._turn:
            try:
                while not self.halted and await self.step():
                    self.steps_done += 1
            except Exception as error:
                log.error("duty_failed", duty=self.name, error=describe(error))

    async def repeat(self) -> None:
        if self.can_wait or self.starts_late:
            await asyncio.sleep(FIRST_TURN)
        while True:
            self._woken.clear()
            await self.finish()
            await wait_for(self._woken, self.every)


async def wait_for(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
