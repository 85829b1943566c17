"""What a job handler receives."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from mien.gallery.model_cache import Engines, ModelCache
from mien.store import jobs
from mien.store.database import Database
from mien.store.job_payloads import JobResult
from mien.store.records import JobRecord

_PROGRESS_INTERVAL_SECONDS = 0.3


@dataclass(frozen=True)
class JobContext:
    job: JobRecord
    database: Database
    engines: Engines
    model_cache: ModelCache
    index_kind: str  # MIEN_INDEX.

    def begin_step(self, name: str, start: float, end: float) -> Callable[[float], None]:
        """Begin a step that spans `start` to `end` of the job's progress. Return a callback for its fraction done."""
        last_report_time = float("-inf")

        def report_progress(fraction: float) -> None:
            nonlocal last_report_time
            if time.monotonic() - last_report_time >= _PROGRESS_INTERVAL_SECONDS:
                with self.database.begin_write() as connection:
                    jobs.set_progress(connection, self.job, name, round(start + (end - start) * min(1, fraction), 3))
                last_report_time = time.monotonic()

        report_progress(0)
        return report_progress

    def finish_job(self, result: JobResult) -> None:
        with self.database.begin_write() as connection:
            jobs.mark_succeeded(connection, self.job, result)
