"""Sharing a resource between API keys, so that no key can take all of it."""

import asyncio
import math
from collections import deque
from collections.abc import Hashable

_HELD_TO_FREE_RATIO = 3


def compute_capacity(max_per_owner: int) -> int:
    """Return the capacity at which one owner alone can hold `max_per_owner`."""
    return max_per_owner + math.ceil(max_per_owner / _HELD_TO_FREE_RATIO)


class FairLimiter:
    """An owner may hold three times what it leaves free: 3/4 of `capacity` alone, 3/7 each for two, and so on.

    An owner that holds nothing may take any amount that is free. For use on the event loop only.
    """

    def __init__(self, capacity: int) -> None:
        self._free = capacity
        self._held: dict[Hashable, int] = {}
        self._waiters: dict[Hashable, deque[tuple[int, asyncio.Future[None]]]] = {}  # In round-robin order.

    def try_acquire(self, owner: Hashable, amount: int = 1) -> bool:
        """Acquire `amount` if the owner's share allows it now, whoever is waiting."""
        held, free = self._held.get(owner, 0), self._free - amount
        if free < 0 or (held and held + amount > _HELD_TO_FREE_RATIO * free):
            return False
        self._held[owner], self._free = held + amount, free
        return True

    async def acquire(self, owner: Hashable, amount: int = 1) -> None:
        """Wait for `amount`. The owner that holds least is served first, and each owner's requests in order."""
        if not self._waiters and self.try_acquire(owner, amount):
            return
        granted = asyncio.get_running_loop().create_future()
        self._waiters.setdefault(owner, deque()).append((amount, granted))
        self._serve_waiters()
        try:
            await granted
        except asyncio.CancelledError:
            self.release(owner, 0 if granted.cancelled() else amount)
            raise

    def release(self, owner: Hashable, amount: int = 1) -> None:
        self._free += amount
        if held := self._held.pop(owner, 0) - amount:
            self._held[owner] = held
        self._serve_waiters()

    def _serve_waiters(self) -> None:
        while self._waiters and self._serve_next_waiter():
            pass

    def _serve_next_waiter(self) -> bool:
        """Grant or discard one request, and return whether there was one."""
        for rank, owner in enumerate(sorted(self._waiters, key=lambda owner: self._held.get(owner, 0))):
            if rank and owner in self._held:
                break  # Its small requests could starve the large one of an owner that holds less.
            amount, granted = self._waiters[owner][0]
            if granted.cancelled() or self.try_acquire(owner, amount):
                queue = self._waiters.pop(owner)
                queue.popleft()
                if queue:
                    self._waiters[owner] = queue
                if not granted.cancelled():
                    granted.set_result(None)
                return True
        return False
