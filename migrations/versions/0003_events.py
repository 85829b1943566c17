"""Events, their images and their receivers."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for column in (
        sa.Column("last_event_id", sa.BigInteger(), nullable=False, server_default="0"),
        sa.Column("event_retention_days", sa.Double(), nullable=False, server_default="30"),
        sa.Column("record_searches", sa.Boolean(), nullable=False, server_default=sa.false()),
        sa.Column("event_images", sa.Boolean(), nullable=False, server_default=sa.false()),
    ):
        op.add_column("collections", column)
    op.create_table(
        "events",
        sa.Column("collection_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("person_id", sa.BigInteger()),
        sa.Column("stream", sa.Text()),
        sa.Column("details", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("collection_id", "id", name="events_pk"),
        sa.ForeignKeyConstraint(
            ["collection_id"], ["collections.id"], name="events_collections_fk", ondelete="CASCADE"
        ),
    )
    op.create_index("events_by_person", "events", ["collection_id", "person_id", "id"])
    op.create_index("events_by_time", "events", ["collection_id", "at"])
    op.create_table(
        "event_images",
        sa.Column("collection_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("event_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("jpeg", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("collection_id", "event_id", name="event_images_pk"),
        _define_event_cascade("event_images"),
    )
    op.create_table(
        "receivers",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("collection_id", sa.BigInteger(), nullable=False),
        sa.Column("endpoint", sa.LargeBinary()),
        sa.Column("types", sa.JSON(), nullable=False),
        sa.Column("last_event_id", sa.BigInteger(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("attempt", sa.BigInteger(), nullable=False),
        sa.Column("failure_count", sa.BigInteger(), nullable=False),
        sa.Column("dropped_count", sa.BigInteger(), nullable=False),
        sa.Column("last_error", sa.Text()),
        sa.Column("delivered_at", sa.Double()),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="receivers_pk"),
        sa.ForeignKeyConstraint(
            ["collection_id"], ["collections.id"], name="receivers_collections_fk", ondelete="CASCADE"
        ),
        sqlite_autoincrement=True,
    )
    op.create_index("receivers_by_collection", "receivers", ["collection_id"])
    op.create_table(
        "deferred_events",
        sa.Column("collection_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("event_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("receiver_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("collection_id", "event_id", "receiver_id", name="deferred_events_pk"),
        _define_event_cascade("deferred_events"),
        sa.ForeignKeyConstraint(
            ["receiver_id"], ["receivers.id"], name="deferred_events_receivers_fk", ondelete="CASCADE"
        ),
    )
    op.create_index("deferred_events_by_receiver", "deferred_events", ["receiver_id", "due_at"])


def _define_event_cascade(table: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(
        ["collection_id", "event_id"],
        ["events.collection_id", "events.id"],
        name=f"{table}_events_fk",
        ondelete="CASCADE",
    )
