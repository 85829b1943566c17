"""Runs blocking calls off the event loop for `AsyncClient`. `_sync_io` has the same interface."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, asynccontextmanager

from anyio import CancelScope, sleep, to_thread

__all__ = ["enter_blocking_context", "run_blocking", "sleep"]


async def run_blocking[*Arguments, Result](function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    return await to_thread.run_sync(function, *arguments)


@asynccontextmanager
async def enter_blocking_context[Value](context: AbstractContextManager[Value]) -> AsyncIterator[Value]:
    """Enter and exit `context` in a worker thread. It is exited even on cancellation, and cannot suppress errors."""
    value = await run_blocking(context.__enter__)
    error: BaseException | None = None
    try:
        yield value
    except BaseException as raised:
        error = raised
        raise
    finally:
        with CancelScope(shield=True):
            if error is None:
                await run_blocking(context.__exit__, None, None, None)
            else:
                await run_blocking(context.__exit__, type(error), error, error.__traceback__)
