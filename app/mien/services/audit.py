"""Reading the audit trail."""

from mien.schemas import AuditEntry, Page
from mien.services.pagination import build_page, parse_integer_cursor
from mien.store import audit
from mien.store.database import Database


class AuditService:
    def __init__(self, database: Database) -> None:
        self._database = database

    def list_entries(self, cursor: str | None, limit: int) -> Page[AuditEntry]:
        with self._database.open_reader() as connection:
            records = audit.list_entries(connection, parse_integer_cursor(cursor), limit + 1)
        return build_page(records, limit, lambda record: record.id, lambda record: AuditEntry(**record._asdict()))
