import asyncio

import pytest

from mien.api import transfer


def test_transfer_timeout_grows_with_bytes_up_to_its_cap():
    timeout = transfer.TransferTimeout(10)
    timeout.add_bytes(2 * 4096)
    assert timeout.remaining_seconds == 12
    timeout.add_bytes(2**30)
    assert timeout.remaining_seconds == 30


def test_transfer_timeout_accumulates_over_short_waits():
    async def receive_slowly():
        timeout = transfer.TransferTimeout(0.05)
        for _ in range(1000):
            await timeout.wait_for(asyncio.sleep(0.01))
            timeout.add_bytes(1)

    with pytest.raises(TimeoutError):
        asyncio.run(receive_slowly())


def test_download_is_chunked_and_times_out_when_client_stops_reading(monkeypatch):
    monkeypatch.setattr(transfer, "MAX_TIMEOUT_SECONDS", 0.2)
    chunk_sizes = []

    async def send(message):
        chunk_sizes.append(len(message["body"]))
        if len(chunk_sizes) == 2:
            await asyncio.Event().wait()

    with pytest.raises(TimeoutError):
        asyncio.run(transfer.limit_download(send)({"body": bytes(2**20), "more_body": True}))
    assert chunk_sizes == [2**16, 2**16]
