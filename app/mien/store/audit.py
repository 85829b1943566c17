"""The audit trail. Each entry is written in the same transaction as the action that it records."""

import logging
import time
from typing import Literal

from sqlalchemy import Connection, insert, select

from mien.errors import Unavailable
from mien.schemas import Key
from mien.store.compiled_query import CompiledStatement
from mien.store.database import Database
from mien.store.job_payloads import JobKind
from mien.store.records import AuditRecord, CollectionHeader, CollectionRecord, fetch_records, get_columns
from mien.store.tables import audit, people

log = logging.getLogger(__name__)

# Stored in `audit.action`, and shown by the API.
type Action = (
    Literal["enrol", "force_enrol", "add_person", "change_person", "rename", "merge", "erase", "erase_face"]
    | Literal["create_collection", "change_collection", "delete_collection", "export", "restore"]
    | Literal["delete_model", "translate_threshold", "issue_key", "revoke_key"]
    | Literal["create_webhook", "delete_webhook", "create_stream", "change_stream", "delete_stream"]
    | Literal["expire", "export_person", "reject_pair", "clear_rejected_pairs"]
    | JobKind
)

SERVICE_KEY = Key(id=None, name="the service", role="admin", collection=None)  # The actor of automatic actions.

_INSERT = CompiledStatement(insert(audit).inline(), [column.key for column in audit.c if column.key != "id"])
_SELECT = select(*get_columns(AuditRecord, audit, person=people.c.name)).outerjoin_from(
    audit, people, (people.c.collection_id == audit.c.collection_id) & (people.c.id == audit.c.person_id)
)


def record_action(
    connection: Connection,
    key: Key,
    action: Action,
    collection: CollectionHeader | CollectionRecord | None = None,
    *,
    person_id: int | None = None,
    subject_id: int | None = None,
) -> None:
    """`subject_id` is the id of the face, model or API key that was acted on."""
    _INSERT.execute(
        connection,
        at=time.time(),
        key_id=key.id,
        key_name=key.name,
        action=action,
        collection=collection and collection.name,
        collection_id=collection and collection.id,
        person_id=person_id,
        subject=subject_id,
    )


def record_export(database: Database, key: Key, collection: CollectionRecord, person_id: int | None = None) -> None:
    """Record the export of a collection or a person. A full disk must not prevent it, so the log is the fallback."""
    try:
        with database.begin_write() as connection:
            action: Action = "export" if person_id is None else "export_person"
            record_action(connection, key, action, collection, person_id=person_id)
    except Unavailable:
        fields = {"collection": collection.name, "key_id": key.id, "person_number": person_id}
        log.warning("export not in the audit log", extra=fields)


def list_entries(connection: Connection, before_id: int | None, limit: int) -> list[AuditRecord]:
    """Return entries newest first."""
    statement = _SELECT.order_by(audit.c.id.desc()).limit(limit)
    return fetch_records(connection, AuditRecord, statement.where(audit.c.id < before_id) if before_id else statement)


def list_person_entries(connection: Connection, collection_id: int, person_id: int) -> list[AuditRecord]:
    statement = _SELECT.where(audit.c.collection_id == collection_id, audit.c.person_id == person_id)
    return fetch_records(connection, AuditRecord, statement.order_by(audit.c.id))
