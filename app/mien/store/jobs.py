"""Jobs: rows that one process leases at a time, so that another takes over if it dies.

Every update names the attempt that holds the lease, and so acts as a fencing token for its whole transaction.
"""

import secrets
import time
from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, Select, insert, select, update

from mien.errors import NotFound
from mien.store.database import Database
from mien.store.job_payloads import PAYLOAD_TYPES, JobKind, JobRequest, JobResult
from mien.store.records import JobRecord, get_columns
from mien.store.revisions import Revision
from mien.store.tables import collections, jobs

LEASE_SECONDS = 8.0
_MAX_CRASH_COUNT = 3
_JOB_ID_BYTES = 8

_IS_UNFINISHED = jobs.c.state.in_(["queued", "running"])
_SELECT = (
    select(jobs.c.kind, *get_columns(JobRecord, jobs, collection_name=collections.c.name))
    .join_from(jobs, collections)
    .where(collections.c.name.is_not(None))
)


class LeaseLost(Exception):
    """The job has finished, or another process has leased it."""


def insert_job(revision: Revision, request: JobRequest) -> JobRecord:
    job_id = secrets.token_hex(_JOB_ID_BYTES)
    statement = insert(jobs).values(
        id=job_id,
        collection_id=revision.collection.id,
        revision=revision.collection.revision,
        kind=request.kind,
        request=request.model_dump(mode="json"),
        state="queued",
        step="waiting",
        progress=0,
        attempt=0,
        crash_count=0,
        leased_until=0,
        created_at=time.time(),
    )
    revision.connection.execute(statement)
    return get_job(revision.connection, job_id)


def get_job(connection: Connection, job_id: str) -> JobRecord:
    if not (records := _fetch_jobs(connection, _SELECT.where(jobs.c.id == job_id))):
        raise NotFound("There is no job with that id.", resource="job")
    return records[0]


def list_jobs(
    connection: Connection, collection_id: int, limit: int, before_revision: int | None = None
) -> list[JobRecord]:
    """Return jobs newest first."""
    statement = _SELECT.where(jobs.c.collection_id == collection_id).order_by(jobs.c.revision.desc()).limit(limit)
    return _fetch_jobs(connection, statement.where(jobs.c.revision < before_revision) if before_revision else statement)


def find_unfinished_job(connection: Connection, collection_id: int, kinds: Collection[JobKind]) -> JobRecord | None:
    statement = _SELECT.where(_IS_UNFINISHED, jobs.c.collection_id == collection_id, jobs.c.kind.in_(kinds))
    return next(iter(_fetch_jobs(connection, statement)), None)


def claim_job(database: Database) -> JobRecord | None:
    """Lease the oldest job that no process is running."""
    is_claimable = _IS_UNFINISHED & (jobs.c.leased_until < time.time())
    with database.open_reader() as connection:
        records = _fetch_jobs(connection, _SELECT.where(is_claimable).order_by(jobs.c.created_at).limit(1))
    if not records:
        return None
    job = records[0]
    crash_count = job.crash_count + (job.state == "running")
    statement = update(jobs).where(is_claimable, jobs.c.id == job.id, jobs.c.attempt == job.attempt)
    statement = statement.values(state="running", attempt=job.attempt + 1, crash_count=crash_count)
    with database.begin_write() as connection:
        if not connection.execute(statement.values(leased_until=time.time() + LEASE_SECONDS)).rowcount:
            return None
        job = job._replace(state="running", attempt=job.attempt + 1, crash_count=crash_count)
        if crash_count >= _MAX_CRASH_COUNT:
            mark_failed(connection, job, f"The process that ran this job died {crash_count} times.")
            return None
    return job


def renew_lease(connection: Connection, job: JobRecord) -> None:
    _update_leased_job(connection, job)


def release_lease(connection: Connection, job: JobRecord, *, has_crashed: bool) -> None:
    """Let any process claim the job at once. A job that is claimed in the state `running` counts one crash."""
    _update_leased_job(connection, job, state="running" if has_crashed else "queued", leased_until=0)


def set_progress(connection: Connection, job: JobRecord, step: str, progress: float) -> None:
    _update_leased_job(connection, job, step=step, progress=progress)


def save_result(connection: Connection, job: JobRecord, result: JobResult) -> None:
    """Store an intermediate result, from which a later attempt resumes."""
    _update_leased_job(connection, job, result=result.model_dump(mode="json"))


def mark_succeeded(connection: Connection, job: JobRecord, result: JobResult) -> None:
    _update_leased_job(
        connection, job, state="succeeded", step="done", progress=1, result=result.model_dump(mode="json")
    )


def mark_failed(connection: Connection, job: JobRecord, error: str) -> None:
    _update_leased_job(connection, job, state="failed", error=error)


def _update_leased_job(connection: Connection, job: JobRecord, **values: object) -> None:
    """Set `values` and renew the lease. Raise LeaseLost unless this attempt still holds it."""
    statement = update(jobs).where(jobs.c.id == job.id, jobs.c.attempt == job.attempt, jobs.c.state == "running")
    if not connection.execute(statement.values({"leased_until": time.time() + LEASE_SECONDS, **values})).rowcount:
        raise LeaseLost


def _fetch_jobs(connection: Connection, statement: Select[*tuple[Any, ...]]) -> list[JobRecord]:
    records = []
    for kind, *fields, request, result in connection.execute(statement):
        request_type, result_type = PAYLOAD_TYPES[kind]
        payloads = [request_type.model_validate(request), result and result_type.model_validate(result)]
        records.append(JobRecord._make(fields + payloads))
    return records
