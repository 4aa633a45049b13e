import asyncio

import pytest

from sendledger.providers.time_limits import TimeLimits


async def wait_within(limits, *seconds):
    """The limit that ran out, of several that are nested."""
    try:
        with limits.of(seconds[0]):
            return await (wait_within(limits, *seconds[1:]) if seconds[1:] else asyncio.Future())
    except TimeoutError:
        return seconds[0]


async def test_each_call_is_ended_by_its_own_limit():
    limits = TimeLimits()
    calls = [wait_within(limits, *each) for each in ([0.06], [0.01], [60, 0.03], [0.02, 60])]
    assert await asyncio.gather(*calls) == [0.06, 0.01, 0.03, 0.02]
    assert not limits.running


async def test_a_call_that_ends_in_time_is_left_alone():
    limits = TimeLimits()
    with limits.of(0.01):
        pass
    assert await wait_within(limits, 0.03) == 0.03
    assert asyncio.current_task().cancelling() == 0


async def test_a_cancellation_from_outside_stays_one():
    call = asyncio.create_task(wait_within(TimeLimits(), 60))
    await asyncio.sleep(0)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call


def test_it_works_again_on_another_loop():
    limits = TimeLimits()

    async def leave_the_timer_set():
        with limits.of(0.001):
            pass

    asyncio.run(leave_the_timer_set())
    assert asyncio.run(asyncio.wait_for(wait_within(limits, 0.01), 10)) == 0.01
