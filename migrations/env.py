"""Runs inside the transaction that `mien.store.migrate` opened.

Foreign keys are on there. On SQLite, `batch_alter_table` drops the old table, and with it every row that cascades
from it: use plain `ALTER TABLE`.
"""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
