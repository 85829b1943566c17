"""The interface of `_async_io` for `Client`, which blocks the calling thread."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from time import sleep

__all__ = ["enter_blocking_context", "run_blocking", "sleep"]


def run_blocking[*Arguments, Result](function: Callable[[*Arguments], Result], *arguments: *Arguments) -> Result:
    return function(*arguments)


def enter_blocking_context[Value](context: AbstractContextManager[Value]) -> AbstractContextManager[Value]:
    return context
