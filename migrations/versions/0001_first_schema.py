"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

# Left alone, SQLite takes a collection for ten rows, and scans a million faces to find five. These fixed statistics
# give each index's rows in all, then the rows that share its first column, its first two, and so on.
_SQLITE_STATISTICS = [
    ("changes", "sqlite_autoindex_changes_1", "20000 20000 1"),
    ("people", "sqlite_autoindex_people_1", "100000 100000 1"),
    ("people", "sqlite_autoindex_people_2", "100000 100000 1"),
    ("people", "people_by_draw", "100000 100000 1 1"),
    ("faces", "sqlite_autoindex_faces_1", "200000 200000 1"),
    ("faces", "faces_by_person", "200000 200000 2 1"),
    ("crops", "sqlite_autoindex_crops_1", "200000 200000 1"),
    ("templates", "sqlite_autoindex_templates_1", "200000 200000 1 1"),
    ("fitted_faces", "sqlite_autoindex_fitted_faces_1", "2000 2000 1 1"),
]


def upgrade() -> None:
    op.create_table(
        "audit",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("key_id", sa.BigInteger(), nullable=True),
        sa.Column("key_name", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("collection", sa.Text(), nullable=True),
        sa.Column("collection_id", sa.BigInteger(), nullable=True),
        sa.Column("person_id", sa.BigInteger(), nullable=True),
        sa.Column("subject", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("audit_pk")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "collections",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("name", sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), nullable=True),
        sa.Column("purge_at", sa.Double(), nullable=True),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("stamp", sa.BigInteger(), nullable=False),
        sa.Column("model_id", sa.BigInteger(), nullable=False),
        sa.Column("last_model_id", sa.BigInteger(), nullable=False),
        sa.Column("people", sa.BigInteger(), nullable=False),
        sa.Column("faces", sa.BigInteger(), nullable=False),
        sa.Column("target_fpir", sa.Double(), nullable=False),
        sa.Column("target_fmr", sa.Double(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("collections_pk")),
        sa.UniqueConstraint("name", name=op.f("collections_name_uq")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "keys",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("collection", sa.Text(), nullable=True),
        sa.Column("revoked", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("keys_pk")),
        sa.UniqueConstraint("digest", name=op.f("keys_digest_uq")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "model_files",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name=op.f("model_files_pk")),
    )
    op.create_table(
        "scrubs",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("scrubs_pk")),
    )
    op.create_table(
        "changes",
        sa.Column("collection_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("revision", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("stamp", sa.BigInteger(), nullable=False),
        sa.Column("added", sa.JSON(), nullable=False),
        sa.Column("removed", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["collection_id"], ["collections.id"], name=op.f("changes_collections_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("collection_id", "revision", name=op.f("changes_pk")),
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("collection_id", sa.BigInteger(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("request", sa.JSON(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("step", sa.Text(), nullable=False),
        sa.Column("progress", sa.Double(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("crashes", sa.Integer(), nullable=False),
        sa.Column("leased_until", sa.Double(), nullable=False),
        sa.Column("result", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["collection_id"], ["collections.id"], name=op.f("jobs_collections_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("jobs_pk")),
    )
    op.create_index("jobs_by_collection", "jobs", ["collection_id", "revision"], unique=False)
    op.create_index("jobs_by_state", "jobs", ["state", "created_at"], unique=False)
    op.create_table(
        "models",
        sa.Column("collection_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("engine", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("parameters", sa.JSON(), nullable=False),
        sa.Column("prior", sa.JSON(), nullable=False),
        sa.Column("fitted_faces", sa.BigInteger(), nullable=False),
        sa.Column("comparison", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("threshold", sa.Double(), nullable=True),
        sa.Column("verify_threshold", sa.Double(), nullable=True),
        sa.Column("condemned_at", sa.Double(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["collection_id"], ["collections.id"], name=op.f("models_collections_fk"), ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["digest"], ["model_files.digest"], name=op.f("models_model_files_fk")),
        sa.PrimaryKeyConstraint("collection_id", "id", name=op.f("models_pk")),
    )
    op.create_table(
        "people",
        sa.Column("collection_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("name", sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), nullable=False),
        sa.Column("folded", sa.Text().with_variant(sa.Text(collation="C"), "postgresql"), nullable=False),
        sa.Column("draw", sa.BigInteger(), nullable=False),
        sa.Column("metadata", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["collection_id"], ["collections.id"], name=op.f("people_collections_fk"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("collection_id", "id", name=op.f("people_pk")),
        sa.UniqueConstraint("collection_id", "name", name=op.f("people_collection_id_name_uq")),
    )
    op.create_index("people_by_draw", "people", ["collection_id", "draw", "id"], unique=False)
    op.create_table(
        "faces",
        sa.Column("collection_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("person_id", sa.BigInteger(), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("box", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["collection_id", "person_id"],
            ["people.collection_id", "people.id"],
            name=op.f("faces_people_fk"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("collection_id", "id", name=op.f("faces_pk")),
    )
    op.create_index("faces_by_person", "faces", ["collection_id", "person_id", "id"], unique=False)
    op.create_table(
        "crops",
        sa.Column("collection_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("face_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("jpeg", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["collection_id", "face_id"],
            ["faces.collection_id", "faces.id"],
            name=op.f("crops_faces_fk"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("collection_id", "face_id", name=op.f("crops_pk")),
    )
    op.create_table(
        "fitted_faces",
        sa.Column("collection_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("face_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("model_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.ForeignKeyConstraint(
            ["collection_id", "face_id"],
            ["faces.collection_id", "faces.id"],
            name=op.f("fitted_faces_faces_fk"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["collection_id", "model_id"],
            ["models.collection_id", "models.id"],
            name=op.f("fitted_faces_models_fk"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("collection_id", "face_id", "model_id", name=op.f("fitted_faces_pk")),
    )
    op.create_table(
        "templates",
        sa.Column("collection_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("face_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("model_id", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("code", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["collection_id", "face_id"],
            ["faces.collection_id", "faces.id"],
            name=op.f("templates_faces_fk"),
            ondelete="CASCADE",
        ),
        sa.ForeignKeyConstraint(
            ["collection_id", "model_id"],
            ["models.collection_id", "models.id"],
            name=op.f("templates_models_fk"),
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("collection_id", "face_id", "model_id", name=op.f("templates_pk")),
    )
    if (connection := op.get_bind()).dialect.name == "sqlite":
        connection.exec_driver_sql("ANALYZE sqlite_master")  # It makes the table, and the second one reads it.
        connection.exec_driver_sql("INSERT INTO sqlite_stat1 VALUES (?, ?, ?)", _SQLITE_STATISTICS)
        connection.exec_driver_sql("ANALYZE sqlite_master")
