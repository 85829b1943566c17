"""The threads that process images, of which each API key gets a share."""

import asyncio
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from mien.fair_limiter import FairLimiter

type _Outcome = tuple[Any, BaseException | None]  # A function's result, or its error.
type _TaskQueue = SimpleQueue[tuple[Hashable, Callable[[], Any], asyncio.Future[Any]]]


class ImageThreads:
    """For use on the event loop only.

    Unlike `run_in_executor`, it needs no second future, and reuses the thread whose caches are warmest.
    """

    def __init__(self, thread_count: int) -> None:
        self._slots = FairLimiter(thread_count)
        # One for each idle thread, the most recently used last.
        self._idle_queues = [self._start_thread() for _ in range(thread_count)]

    async def run_task[T](self, owner: Hashable, function: Callable[[], T]) -> T:
        """If the caller is cancelled, a `function` that has started keeps its thread until it returns."""
        await self._slots.acquire(owner)
        future = asyncio.get_running_loop().create_future()
        self._idle_queues.pop().put((owner, function, future))
        try:
            return await future
        finally:
            del future  # An error's traceback holds this frame, and that cycle would keep the image in memory.

    def _start_thread(self) -> _TaskQueue:
        queue: _TaskQueue = SimpleQueue()
        threading.Thread(target=self._serve_queue, args=[queue], name="image", daemon=True).start()
        return queue

    def _serve_queue(self, queue: _TaskQueue) -> None:
        while True:
            owner, function, future = queue.get()
            outcome = _call_function(function)
            with suppress(RuntimeError):  # The loop has closed.
                future.get_loop().call_soon_threadsafe(self._finish_task, queue, owner, future, outcome)
            del function, future, outcome

    def _finish_task(self, queue: _TaskQueue, owner: Hashable, future: asyncio.Future[Any], outcome: _Outcome) -> None:
        self._idle_queues.append(queue)
        self._slots.release(owner)
        if future.cancelled():
            return
        result, error = outcome
        if error is None:
            future.set_result(result)
        else:
            future.set_exception(error)


def _call_function(function: Callable[[], Any]) -> _Outcome:
    try:
        return function(), None
    except BaseException as error:
        return None, error
