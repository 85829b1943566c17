"""A queue of numbered tasks that kernels on several threads share, without the GIL.

A blocking wait costs more than a task does, so a thread that needs an unfinished task polls for it.
"""

import sys
import threading
from collections.abc import Callable
from functools import cache
from queue import SimpleQueue
from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from mien.inference.simd import get_address

type WorkQueue = NDArray[np.intp]  # The number of tasks that are claimed, and that are finished.

_CLAIMED, _FINISHED = 0, 1
_ABORTED_COUNT = sys.maxsize // 2  # As the number of finished tasks, it ends every wait.
_yield_core = types.ExternalFunction("SwitchToThread" if sys.platform == "win32" else "sched_yield", types.intc())


def create_queue() -> WorkQueue:
    return np.zeros(2, np.intp)


class SharedTasks:
    """The tasks of `kernel`. With `uses_second_thread`, that thread starts on them at once.

    `kernel` runs tasks until none is unclaimed. If its second argument is true, it then waits until all are finished.
    """

    def __init__(self, kernel: Callable[[WorkQueue, bool], None], *, uses_second_thread: bool) -> None:
        self._kernel, self._queue = kernel, create_queue()
        self._error: BaseException | None = None
        if uses_second_thread:
            _start_second_thread().put(self._run_kernel)

    def finish_tasks(self) -> None:
        """Run the tasks that are still unclaimed, and wait for the others. Raises the error of either thread."""
        self._run_kernel(waits=True)
        if self._error:
            raise self._error

    def _run_kernel(self, *, waits: bool = False) -> None:
        try:
            self._kernel(self._queue, waits)
        except BaseException as error:
            self._error, self._queue[_FINISHED] = error, _ABORTED_COUNT


@cache
def _start_second_thread() -> SimpleQueue[Callable[[], None]]:
    """Return the queue of its calls. An executor's future would take as long as several tasks do."""
    calls = SimpleQueue[Callable[[], None]]()

    def run_calls() -> None:
        while True:
            calls.get()()

    threading.Thread(target=run_calls, name="tasks", daemon=True).start()
    return calls


def _define_fetch_and_add(typing_context: Any, address: Any, amount: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = builder.inttoptr(arguments[0], arguments[1].type.as_pointer())
        return builder.atomic_rmw("add", pointer, arguments[1], "seq_cst")

    return types.intp(types.intp, types.intp), generate_code


_fetch_and_add: Any = intrinsic(_define_fetch_and_add)


@njit(nogil=True, cache=True)
def claim_task(queue: WorkQueue) -> int:
    """Return the next task's number, which may be past the last task."""
    return int(_fetch_and_add(get_address(queue, _CLAIMED), 1))


@njit(nogil=True, cache=True)
def finish_task(queue: WorkQueue) -> None:
    _fetch_and_add(get_address(queue, _FINISHED), 1)


@njit(nogil=True, cache=True)
def wait_for_tasks(queue: WorkQueue, task_count: int) -> None:
    while _fetch_and_add(get_address(queue, _FINISHED), 0) < task_count:
        _yield_core()  # The thread that has the task may be waiting for this core.
