"""Limits on requests in progress. Past its key's share, a request is refused at once instead of waiting."""

import asyncio
from collections.abc import Hashable
from typing import Self

from fastapi import HTTPException

from mien.fair_limiter import FairLimiter, compute_capacity

_MAX_BODY_BYTES = 192 * 2**20
_MAX_LOAD_WAITER_BYTES = 48 * 2**20
_MAX_EXPORTS = 3  # Each holds a database connection until it is downloaded.
_MAX_LIVE_SESSIONS = 16
_MAX_KEY_LOOKUPS = 192
_SPARE_THREAD_COUNT = 16


class ConcurrencyLimiter:
    """One owner alone gets `max_requests`, and `max_body_bytes` of bodies. For use on the event loop only."""

    def __init__(self, max_requests: int, max_body_bytes: int = 0) -> None:
        self.requests = FairLimiter(compute_capacity(max_requests))
        self.body_bytes = FairLimiter(compute_capacity(max_body_bytes))
        self.body_reads = FairLimiter(1)

    def acquire_slot(self, owner: Hashable) -> Slot:
        _acquire_or_reject(self.requests, owner, 1)
        return Slot(self, owner)


class Slot:
    """One request, and the bytes of its body that have arrived. A context manager that releases both."""

    def __init__(self, limiter: ConcurrencyLimiter, owner: Hashable) -> None:
        self._limiter, self._owner, self._body_bytes = limiter, owner, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._release_all()

    def add_body_bytes(self, byte_count: int) -> None:
        _acquire_or_reject(self._limiter.body_bytes, self._owner, byte_count)
        self._body_bytes += byte_count

    async def wait_for_read_turn(self) -> None:
        """Let one upload read in each iteration of the event loop, taking the owners in turn.

        The loop accepts one connection an iteration, so long iterations delay every connection in the backlog.
        """
        await self._limiter.body_reads.acquire(self._owner)
        try:
            await asyncio.sleep(0)
        finally:
            self._limiter.body_reads.release(self._owner)

    def move_to(self, limiter: ConcurrencyLimiter, owner: Hashable) -> None:
        """Count this request against `limiter` instead."""
        _acquire_or_reject(limiter.requests, owner, 1)
        body_bytes = self._body_bytes
        self._release_all()
        self._limiter, self._owner, self._body_bytes = limiter, owner, 0
        self.add_body_bytes(body_bytes)

    def _release_all(self) -> None:
        self._limiter.requests.release(self._owner)
        self._limiter.body_bytes.release(self._owner, self._body_bytes)


class RequestLimiters:
    """Each limit is the most for one API key. All keys together get a third more."""

    def __init__(self, max_requests: int) -> None:
        self.searches = ConcurrencyLimiter(max_requests, _MAX_BODY_BYTES)  # Writers that wait cannot fill this one.
        self.other_requests = ConcurrencyLimiter(max_requests, _MAX_BODY_BYTES)
        self.load_waiters = ConcurrencyLimiter(max_requests, _MAX_LOAD_WAITER_BYTES)
        self.exports = ConcurrencyLimiter(_MAX_EXPORTS)
        self.event_subscribers = ConcurrencyLimiter(max_requests)
        self.live_sessions = ConcurrencyLimiter(min(max_requests, _MAX_LIVE_SESSIONS))
        self.import_plans = ConcurrencyLimiter(1)  # Each parses a roster in pure Python.
        self.key_lookups = ConcurrencyLimiter(_MAX_KEY_LOOKUPS)
        # Every slot of the first three can have a thread, so that blocked writers cannot delay other requests.
        self.max_thread_count = 3 * compute_capacity(max_requests) + _SPARE_THREAD_COUNT


def _acquire_or_reject(limiter: FairLimiter, owner: Hashable, amount: int) -> None:
    if not limiter.try_acquire(owner, amount):
        # An HTTPException, because FastAPI turns any other error in a body into a bare 400.
        raise HTTPException(503, "The service is busy, or this key is using its whole share. Try again shortly.")
