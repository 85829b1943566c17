"""The retry policy: which failures are retried, and exponential backoff with jitter."""

import random

import httpx

from mien.client._requests import ApiRequest
from mien.errors import MienError, Unavailable

_CONNECTION_ERRORS = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)  # Nothing was sent.
_INITIAL_DELAY_SECONDS = 0.2
_MAX_DELAY_SECONDS = 10.0
_MAX_BACKOFF_EXPONENT = 6
_MAX_JITTER_FACTOR = 1.5


def is_retryable(request: ApiRequest, failure: httpx.Response | httpx.RequestError, error: MienError) -> bool:
    """Return whether `error` is transient, and `request` is either idempotent or was never sent."""
    is_idempotent = request.is_idempotent or request.method == "GET" or request.idempotency_key is not None
    return (is_idempotent or isinstance(failure, _CONNECTION_ERRORS)) and isinstance(error, Unavailable)


def compute_retry_delay(failure: httpx.Response | httpx.RequestError, retry_index: int) -> float:
    """Return the backoff in seconds, or Retry-After if that is longer, up to `_MAX_DELAY_SECONDS`."""
    delay = _INITIAL_DELAY_SECONDS * 2 ** min(retry_index, _MAX_BACKOFF_EXPONENT)
    delay *= random.uniform(1, _MAX_JITTER_FACTOR)
    if isinstance(failure, httpx.Response) and (retry_after := failure.headers.get("Retry-After", "")).isdecimal():
        delay = max(delay, float(retry_after))
    return min(delay, _MAX_DELAY_SECONDS)
