"""The expiry of people, and the tombstones by which a restore skips erased ones."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("collections", sa.Column("retention_days", sa.Double()))
    op.add_column("people", sa.Column("expires_at", sa.Double()))
    op.create_index("people_by_expiry", "people", ["expires_at", "collection_id", "created_at"])
    op.create_table(
        "tombstones",
        sa.Column("person_token", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("erasure_token", sa.BigInteger()),
        sa.Column("merged_into", sa.BigInteger()),
        sa.PrimaryKeyConstraint("person_token", name="tombstones_pk"),
    )
    op.create_index("tombstones_by_merge", "tombstones", ["merged_into"])
