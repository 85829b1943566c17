import asyncio
import threading
import weakref

import pytest

from mien.vision.image_threads import ImageThreads


def test_cancelled_task_keeps_its_thread_until_it_returns():
    async def run_scenario():
        threads, may_return, order = ImageThreads(1), threading.Event(), []
        first = asyncio.create_task(threads.run_task("key", lambda: (may_return.wait(), order.append("first"))))
        await asyncio.sleep(0)
        first.cancel()
        second = asyncio.create_task(threads.run_task("key", lambda: order.append("second")))
        await asyncio.sleep(0.05)
        may_return.set()
        await second
        return order, first.cancelled()

    assert asyncio.run(run_scenario()) == (["first", "second"], True)


@pytest.mark.parametrize("error_type", [ValueError, SystemError, StopIteration])
def test_error_reaches_the_caller_and_frees_the_thread(error_type):
    def raise_error():
        raise error_type

    async def run_scenario():
        threads = ImageThreads(1)
        with pytest.raises((error_type, RuntimeError)):
            await threads.run_task("key", raise_error)
        return await threads.run_task("key", lambda: 7)

    assert asyncio.run(run_scenario()) == 7


def test_idle_thread_holds_no_result():
    async def run_scenario():
        reference = weakref.ref(await ImageThreads(1).run_task("key", set))
        async with asyncio.timeout(10):
            while reference() is not None:
                await asyncio.sleep(0.01)
        return reference()

    assert asyncio.run(run_scenario()) is None
