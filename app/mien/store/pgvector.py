"""Approximate search inside PostgreSQL, with one pgvector HNSW index (Malkov and Yashunin 2018) for each model.

The index is on an expression of the template column, so there is no second copy to keep consistent, and replicas
that search in memory can share the database.
"""

import time

from sqlalchemy import Connection, text

from mien.errors import Unavailable
from mien.matching.distance import Metric
from mien.store.database import Database
from mien.store.records import TemplateRecord, fetch_records

MAX_DIMENSIONS = 4000  # pgvector's limit for an indexed halfvec.
_OPERATORS = {Metric.L1: "<+>", Metric.L2: "<->"}
_BUILD_LOCK_ID = int.from_bytes(b"hnsw")
_BUILD_LOCK_POLL_SECONDS = 0.2
_EF_SEARCH = 800  # Templates are spread evenly over many dimensions, so recall needs a long candidate list.
_SELECT_INDEXES = (
    "SELECT indexname FROM pg_indexes WHERE schemaname = current_schema() AND indexname ~ '^templates_hnsw_'"
)
# A half float represents every byte value exactly. `code` is the stored name of the template column.
_CREATE_VECTOR_FUNCTION = """
CREATE OR REPLACE FUNCTION mien_vector(code bytea) RETURNS halfvec LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN ARRAY(SELECT get_byte(code, i) FROM generate_series(0, length(code) - 1) AS i)::halfvec
"""


def ensure_index(database: Database, collection_id: int, model_id: int, metric: Metric, template_size: int) -> None:
    """Build the model's index unless it exists. Writes continue meanwhile."""
    index_name = f"templates_hnsw_{collection_id}_{model_id}"
    is_valid = text("SELECT indisvalid FROM pg_index WHERE indexrelid = to_regclass(:name)").bindparams(name=index_name)
    with database.open_reader() as connection:
        if connection.scalar(is_valid):
            return
        if not connection.scalar(text("SELECT count(*) FROM pg_available_extensions WHERE name = 'vector'")):
            raise Unavailable("MIEN_INDEX=pgvector needs the pgvector extension on the database server.")
        connection.detach()  # Closing it then releases the advisory lock and resets the settings below.
        # A blocking wait would hold a snapshot, for which the concurrent build would wait in turn.
        while not connection.scalar(text(f"SELECT pg_try_advisory_lock({_BUILD_LOCK_ID})")):
            time.sleep(_BUILD_LOCK_POLL_SECONDS)
        if not connection.scalar(is_valid):
            for statement in (
                "SET lock_timeout = 0",
                "CREATE EXTENSION IF NOT EXISTS vector",
                _CREATE_VECTOR_FUNCTION,
                f"DROP INDEX CONCURRENTLY IF EXISTS {index_name}",  # An interrupted build leaves an invalid index.
                f"CREATE INDEX CONCURRENTLY {index_name} ON templates"
                f" USING hnsw (({_format_vector(template_size)}) halfvec_{metric.name.lower()}_ops)"
                f" WHERE {_format_model_filter(collection_id, model_id)}",
            ):
                connection.exec_driver_sql(statement)


def find_nearest_templates(
    connection: Connection, collection_id: int, model_id: int, metric: Metric, probe: bytes, limit: int
) -> list[TemplateRecord]:
    """Return approximately the `limit` nearest templates. `connection` must be inside a transaction."""
    # Without the iterative scan, erased faces fill the candidate list and too few rows are returned.
    connection.exec_driver_sql(
        f"SET LOCAL hnsw.iterative_scan = relaxed_order; SET LOCAL hnsw.ef_search = {_EF_SEARCH};"
        " SET LOCAL enable_sort = off; SET LOCAL jit = off"
    )
    statement = text(
        f"SELECT face_id, (SELECT person_id FROM faces WHERE collection_id = {collection_id:d} AND id = face_id), code"
        f" FROM templates WHERE {_format_model_filter(collection_id, model_id)}"
        f" ORDER BY {_format_vector(len(probe))} {_OPERATORS[metric]} CAST(:probe AS halfvec) LIMIT :limit"
    )
    return fetch_records(connection, TemplateRecord, statement.bindparams(probe=str(list(probe)), limit=limit))


def drop_unused_indexes(database: Database) -> None:
    """Drop the indexes of deleted models."""
    if database.sqlite_file:
        return
    select_unused = text(f"{_SELECT_INDEXES} EXCEPT SELECT 'templates_hnsw_' || collection_id || '_' || id FROM models")
    with database.open_reader() as connection:
        for index_name in connection.scalars(select_unused).all():
            connection.exec_driver_sql(f'DROP INDEX CONCURRENTLY IF EXISTS "{index_name}"')


def drop_all_indexes(connection: Connection) -> None:
    """They hold the templates in plaintext."""
    for index_name in connection.scalars(text(_SELECT_INDEXES)).all():
        connection.exec_driver_sql(f'DROP INDEX "{index_name}"')


def _format_vector(template_size: int) -> str:
    return f"mien_vector(code)::halfvec({template_size:d})"


def _format_model_filter(collection_id: int, model_id: int) -> str:
    # The planner uses a partial index only if the ids are literals in the query.
    return f"collection_id = {collection_id:d} AND model_id = {model_id:d}"
