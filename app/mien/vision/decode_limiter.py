"""Scheduling work on uploaded images, within each API key's share of the image threads and of decoding memory."""

import asyncio
import os
import traceback
from collections.abc import Callable, Hashable
from contextlib import ExitStack
from functools import partial

from mien.errors import MienError, Unavailable
from mien.fair_limiter import FairLimiter, compute_capacity
from mien.imaging.decoder.cost import MAX_DECODE_BYTES
from mien.imaging.decoding import EncodedImage
from mien.vision.image_threads import ImageThreads

DECODE_TIMEOUT_SECONDS = 30  # How long an image may wait for memory.
_MAX_UNMETERED_BYTES = 2**24  # An image this small, such as a 1280x960 JPEG, needs only a thread.
CORE_COUNT = min(16, max(2, os.process_cpu_count() or 1))
# One key gets a thread for each core, since more would only contend for the GIL. The rest are for other keys.
_THREAD_COUNT = compute_capacity(CORE_COUNT)


class DecodeLimiter:
    """All waiting happens on the event loop, so a request that waits holds no thread."""

    def __init__(self) -> None:
        self._threads = ImageThreads(_THREAD_COUNT)
        self._memory_bytes = FairLimiter(compute_capacity(MAX_DECODE_BYTES))
        self._expensive_slots = FairLimiter(CORE_COUNT)  # One key's expensive images leave a core free.

    async def process_image[T](self, key_id: Hashable, data: bytes, process: Callable[[EncodedImage], T]) -> T:
        """Read the header of `data`, then call `process` on an image thread once the image's cost is reserved."""
        result = await self.run_in_thread(key_id, _process_if_small, data, process)
        if not isinstance(image := result, EncodedImage):
            return image
        with ExitStack() as reservations:
            try:
                async with asyncio.timeout(DECODE_TIMEOUT_SECONDS):
                    if not image.is_baseline_jpeg:
                        await self._expensive_slots.acquire(key_id)
                        reservations.callback(self._expensive_slots.release, key_id)
                    await self._memory_bytes.acquire(key_id, image.memory_bytes)
                    reservations.callback(self._memory_bytes.release, key_id, image.memory_bytes)
            except TimeoutError:
                raise Unavailable("Too many large images are being decoded. Try again shortly.") from None
            return await self.run_in_thread(key_id, _process_and_release, image, process)

    async def run_in_thread[T, *Arguments](
        self, key_id: Hashable, function: Callable[[*Arguments], T], *arguments: *Arguments
    ) -> T:
        return await self._threads.run_task(key_id, partial(function, *arguments))


def _process_if_small[T](data: bytes, process: Callable[[EncodedImage], T]) -> T | EncodedImage:
    image = EncodedImage(data)
    return image if image.memory_bytes > _MAX_UNMETERED_BYTES else _process_and_release(image, process)


def _process_and_release[T](image: EncodedImage, process: Callable[[EncodedImage], T]) -> T:
    try:
        return process(image)
    except MienError as error:
        traceback.clear_frames(error.__traceback__)  # The frames would hold the pixels after their reservation ends.
        raise
