"""Count the people who have a face, and record how much of the SQLite file each deletion must rewrite."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("collections", sa.Column("people_with_faces", sa.BigInteger(), nullable=False, server_default="0"))
    op.execute(
        "UPDATE collections SET people_with_faces ="
        " (SELECT count(DISTINCT person_id) FROM faces WHERE faces.collection_id = collections.id)"
    )
    op.add_column("scrubs", sa.Column("scope", sa.Integer(), nullable=False, server_default="2"))
