"""Leasing jobs, and supervising a worker process for each."""

import json
import logging
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress

from mien.errors import Unavailable
from mien.jobs.queue import JobQueue
from mien.settings import Settings
from mien.store import jobs
from mien.store.database import Database
from mien.store.encryption import get_cipher
from mien.store.records import JobRecord

log = logging.getLogger(__name__)

DATABASE_LOST_EXIT_CODE = 75  # EX_TEMPFAIL. The job is requeued without counting a crash.
_WORKER_COMMAND = (sys.executable, "-P", "-m", "mien.jobs.worker")
_WORKER_NICENESS = 5  # Searches come first, but a job still finishes on a busy machine.
_QUEUE_POLL_SECONDS = 1
_WORKER_POLL_SECONDS = 0.1
_LEASE_RENEWAL_SECONDS = jobs.LEASE_SECONDS / 4


class JobSupervisor:
    def __init__(self, database: Database, queue: JobQueue, settings: Settings) -> None:
        self._database, self._queue, self._settings = database, queue, settings
        self._stop_requested = threading.Event()

    def run_until_stopped(self) -> None:
        """Run one job at a time."""
        while not self._stop_requested.is_set():
            self._queue.job_submitted.clear()
            try:
                if job := jobs.claim_job(self._database):
                    self._supervise_job(job)
                    continue
            except Unavailable, jobs.LeaseLost:
                pass
            except Exception:
                log.exception("could not run a job")
            self._queue.job_submitted.wait(_QUEUE_POLL_SECONDS)

    def request_stop(self) -> None:
        """A running job is released, for another process to finish."""
        self._stop_requested.set()
        self._queue.job_submitted.set()

    def _supervise_job(self, job: JobRecord) -> None:
        log.info("job started", extra={"job": job.id, "kind": job.request.kind, "attempt": job.attempt})
        environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        environment.pop("PROMETHEUS_MULTIPROC_DIR", None)
        # In its own session the worker does not receive Ctrl-C, which would count as a crash.
        with subprocess.Popen(
            _WORKER_COMMAND, stdin=subprocess.PIPE, env=environment, start_new_session=True
        ) as worker:
            try:
                self._send_job_spec(worker, job)
                self._renew_lease_until_exit(worker, job)
            finally:
                has_crashed = worker.poll() not in (None, DATABASE_LOST_EXIT_CODE)
                worker.kill()
        with self._database.begin_write() as connection:
            jobs.release_lease(connection, job, has_crashed=has_crashed)  # Raises LeaseLost if the job has finished.
        log.warning("job interrupted", extra={"job": job.id, "exit": worker.returncode})
        self._stop_requested.wait(_QUEUE_POLL_SECONDS)

    def _send_job_spec(self, worker: subprocess.Popen[bytes], job: JobRecord) -> None:
        if sys.platform != "win32":
            os.setpriority(os.PRIO_PROCESS, worker.pid, os.getpriority(os.PRIO_PROCESS, 0) + _WORKER_NICENESS)
        settings = self._settings.model_dump(
            mode="json", exclude={"admin_key", "key", "database_url", "mqtt_url", "encryption_key"}
        )
        settings["database_url"] = self._settings.database_url and self._settings.database_url.get_secret_value()
        with self._database.open_reader() as connection:
            data_key = cipher.data_key.hex() if (cipher := get_cipher(connection)) else ""
        assert worker.stdin is not None
        worker.stdin.write(
            json.dumps({"settings": settings, "job_id": job.id, "attempt": job.attempt, "data_key": data_key}).encode()
            + b"\n"
        )
        worker.stdin.flush()

    def _renew_lease_until_exit(self, worker: subprocess.Popen[bytes], job: JobRecord) -> None:
        last_renewal_time = time.monotonic()
        while worker.poll() is None and not self._stop_requested.wait(_WORKER_POLL_SECONDS):
            if time.monotonic() - last_renewal_time > _LEASE_RENEWAL_SECONDS:
                with suppress(Unavailable), self._database.begin_write() as connection:
                    jobs.renew_lease(connection, job)
                last_renewal_time = time.monotonic()
