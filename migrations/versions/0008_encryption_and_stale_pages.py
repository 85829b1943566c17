"""The wrapped data key, and the list of SQLite pages that an erasure must zero instead of rewriting the file."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_table(
        "encryption",
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("wrapped_key", sa.LargeBinary(), nullable=False),
        sa.Column("conversion_progress", sa.LargeBinary()),
        sa.PrimaryKeyConstraint("id", name="encryption_pk"),
    )
    op.create_table(
        "stale_pages",
        sa.Column("page_number", sa.Integer(), autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("page_number", name="stale_pages_pk"),
    )
    op.drop_column("scrubs", "scope")
