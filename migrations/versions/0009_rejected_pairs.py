"""Pairs that a duplicate search found, and that an admin has marked as different people."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    person_columns = ("person_id", "other_person_id")
    op.create_table(
        "rejected_pairs",
        *(
            sa.Column(name, sa.BigInteger(), autoincrement=False, nullable=False)
            for name in ("collection_id", *person_columns)
        ),
        *(
            sa.ForeignKeyConstraint(
                ["collection_id", name],
                ["people.collection_id", "people.id"],
                name=f"rejected_pairs_{name}_fk",
                ondelete="CASCADE",
            )
            for name in person_columns
        ),
        sa.PrimaryKeyConstraint("collection_id", *person_columns, name="rejected_pairs_pk"),
    )
    op.create_index("rejected_pairs_by_other", "rejected_pairs", ["collection_id", "other_person_id"])
