"""Enqueuing jobs."""

import threading

from mien.errors import Conflict
from mien.schemas import Key
from mien.store import audit, jobs
from mien.store.database import Database
from mien.store.job_payloads import MODEL_JOB_KINDS, ActivateRequest, JobRequest
from mien.store.records import JobRecord
from mien.store.revisions import begin_revision


class JobQueue:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.job_submitted = threading.Event()  # Wakes this process's supervisor. Other processes poll.

    def submit_job(self, key: Key, collection_id: int, request: JobRequest) -> JobRecord:
        """Raise Conflict if the collection has an unfinished job that this one would interfere with."""
        exclusive_kinds = MODEL_JOB_KINDS if request.kind in MODEL_JOB_KINDS else [request.kind]
        with begin_revision(self._database, collection_id) as revision:
            if other := jobs.find_unfinished_job(revision.connection, collection_id, exclusive_kinds):
                raise Conflict(f"Job {other.id} ({other.request.kind}) has not finished. Wait for it.")
            job = jobs.insert_job(revision, request)
            model_id = request.model if isinstance(request, ActivateRequest) else None
            audit.record_action(revision.connection, key, request.kind, revision.collection, subject_id=model_id)
        self.job_submitted.set()
        return job
