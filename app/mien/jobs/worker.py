"""The process that runs one job, so that fitting can neither block the server nor grow its memory."""

import json
import logging
import os
import sys
import threading
from contextlib import suppress

from mien.engines.registry import create_engines
from mien.errors import MienError, Unavailable
from mien.gallery.model_cache import ModelCache
from mien.jobs.activation import run_activation_job
from mien.jobs.context import JobContext
from mien.jobs.duplicates import run_duplicates_job
from mien.jobs.retraining.handler import run_retraining_job
from mien.jobs.supervisor import DATABASE_LOST_EXIT_CODE
from mien.observability.logging import configure_logging
from mien.settings import Settings
from mien.store import jobs
from mien.store.database import Database
from mien.store.job_payloads import ActivateRequest, DuplicatesRequest, RetrainRequest

log = logging.getLogger("mien.jobs.worker")


def main() -> None:
    """Read the job spec, one line of JSON, from standard input. Exit when the supervisor closes that pipe."""
    job_spec = json.loads(sys.stdin.readline())
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    configure_logging()
    settings = Settings(**job_spec["settings"])
    database, engines = Database(settings, bytes.fromhex(job_spec["data_key"])), create_engines(settings)
    try:
        with database.open_reader() as connection:
            job = jobs.get_job(connection, job_spec["job_id"])
        if job.attempt == job_spec["attempt"]:
            _run_job(JobContext(job, database, engines, ModelCache(database, engines), settings.index))
    except Unavailable:
        sys.exit(DATABASE_LOST_EXIT_CODE)


def _run_job(context: JobContext) -> None:
    try:
        match context.job.request:
            case RetrainRequest() as request:
                run_retraining_job(context, request)
            case ActivateRequest() as request:
                run_activation_job(context, request)
            case DuplicatesRequest():
                run_duplicates_job(context)
    except jobs.LeaseLost:
        log.info("job taken over", extra={"job": context.job.id})
    except Unavailable:
        raise  # A database outage does not fail the job: it runs again.
    except Exception as error:
        if not isinstance(error, MienError):
            log.exception("job failed", extra={"job": context.job.id})
        detail = error.detail if isinstance(error, MienError) else "An internal error. The service's log has the cause."
        with suppress(jobs.LeaseLost), context.database.begin_write() as connection:
            jobs.mark_failed(connection, context.job, detail)


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    main()
