"""A collection's liveness settings, and its open challenges."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("collections", sa.Column("require_liveness", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("collections", sa.Column("liveness_threshold", sa.Double(), nullable=False, server_default="0.5"))
    op.add_column("collections", sa.Column("liveness_classifier", sa.Text()))
    op.create_table(
        "challenges",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("collection_id", sa.BigInteger(), nullable=False),
        sa.Column("steps", sa.JSON(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="challenges_pk"),
        sa.ForeignKeyConstraint(
            ["collection_id"], ["collections.id"], name="challenges_collections_fk", ondelete="CASCADE"
        ),
    )
    op.create_index("challenges_by_expiry", "challenges", ["expires_at"])
