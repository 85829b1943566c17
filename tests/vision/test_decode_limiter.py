import asyncio
import threading

import pytest

from mien.vision.decode_limiter import CORE_COUNT, DecodeLimiter
from tests.support.costly_images import build_jpeg_header, build_png_header
from tests.support.servers import wait_until


@pytest.mark.parametrize(
    ("image", "expected_running_count"),
    [
        (build_jpeg_header(64, 64), CORE_COUNT),
        (build_jpeg_header(8000, 8000), 1),
        (build_png_header(1500, 1500), CORE_COUNT * 3 // 4),
    ],
    ids=["threads", "memory", "cores"],
)
def test_decode_limiter_serves_other_key_while_one_key_is_at_its_quota(image, expected_running_count):
    async def run_scenario():
        limiter, may_finish, started_files = DecodeLimiter(), threading.Event(), []

        def wait_until_released(file):
            started_files.append(file)
            may_finish.wait(60)

        tasks = [
            asyncio.create_task(limiter.process_image("busy", image, wait_until_released))
            for _ in range(CORE_COUNT + 8)
        ]
        await asyncio.to_thread(wait_until, lambda: len(started_files) >= expected_running_count)
        for other_image in (build_jpeg_header(4000, 3000), build_png_header(2000, 2000)):
            await limiter.process_image("other", other_image, lambda file: None)
        running_count = len(started_files)
        may_finish.set()
        await asyncio.gather(*tasks)
        return running_count, len(started_files)

    assert asyncio.run(run_scenario()) == (expected_running_count, CORE_COUNT + 8)
