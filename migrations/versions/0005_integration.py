"""Public metadata keys, and the requests that carried an Idempotency-Key."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("collections", sa.Column("public_metadata_keys", sa.JSON(), nullable=False, server_default="[]"))
    op.create_table(
        "idempotent_requests",
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("fingerprint", sa.LargeBinary(), nullable=False),
        sa.Column("response", sa.LargeBinary()),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name="idempotent_requests_pk"),
    )
    op.create_index("idempotent_requests_by_time", "idempotent_requests", ["created_at"])
