"""Prometheus metrics. No label holds a person id."""

from functools import cache
from time import perf_counter
from typing import Literal

from prometheus_client import Counter, Histogram

type Stage = Literal["decode", "find", "liveness", "encode", "search", "store"]

_LATENCY_BUCKETS_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)

_REQUEST_LATENCY = Histogram(
    "mien_request_seconds", "Request latency.", ["method", "route", "status", "code"], buckets=_LATENCY_BUCKETS_SECONDS
)
_STAGE_LATENCY = Histogram(
    "mien_stage_seconds", "Time in each stage of a request.", ["stage"], buckets=_LATENCY_BUCKETS_SECONDS
)
_OUTCOMES = Counter("mien_outcomes", "Outcomes of enrollments, searches and verifications.", ["action", "outcome"])

# `labels` validates its arguments under a lock on every call, and each set of labels is bounded.
_get_request_histogram = cache(_REQUEST_LATENCY.labels)
_get_stage_histogram = cache(_STAGE_LATENCY.labels)
_get_outcome_counter = cache(_OUTCOMES.labels)


class StageTimer:
    """A context manager that records the duration of its block."""

    def __init__(self, stage: Stage) -> None:
        self._histogram = _get_stage_histogram(stage)

    def __enter__(self) -> None:
        self._start_time = perf_counter()

    def __exit__(self, *_: object) -> None:
        self._histogram.observe(perf_counter() - self._start_time)


def count_outcome(
    action: Literal["enrol", "identify", "verify", "compare", "challenge", "track"], outcome: str
) -> None:
    _get_outcome_counter(action, outcome).inc()


def observe_request(method: str, route: str, status: int, error_code: str, duration_seconds: float) -> None:
    _get_request_histogram(method, route, status, error_code).observe(duration_seconds)
