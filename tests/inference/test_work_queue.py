import threading
from queue import SimpleQueue

import pytest

from mien.inference.work_queue import SharedTasks, claim_task, finish_task, wait_for_tasks


@pytest.mark.parametrize("fails_in_caller", [True, False])
def test_error_in_either_thread_is_raised_and_ends_the_other_threads_wait(fails_in_caller):
    caller, barrier, has_returned = threading.current_thread(), threading.Barrier(2, timeout=30), threading.Event()

    def run_task(queue, waits):
        claim_task(queue)
        barrier.wait()
        if (threading.current_thread() is caller) == fails_in_caller:
            raise MemoryError
        finish_task(queue)
        wait_for_tasks(queue, 2)
        has_returned.set()

    with pytest.raises(MemoryError):
        SharedTasks(run_task, uses_second_thread=True).finish_tasks()
    assert has_returned.wait(30)


def test_second_thread_starts_before_the_caller_joins_and_only_the_caller_waits():
    calls = SimpleQueue()
    tasks = SharedTasks(lambda queue, waits: calls.put((claim_task(queue), waits)), uses_second_thread=True)
    assert calls.get(timeout=30) == (0, False)
    tasks.finish_tasks()
    assert calls.get_nowait() == (1, True)
