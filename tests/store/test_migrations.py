from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from mien.errors import Conflict
from mien.settings import Settings
from mien.store.database import Database
from mien.store.migrate import get_latest_schema_version, migrate_database
from mien.store.tables import metadata


@pytest.fixture
def database(create_database_url, tmp_path):
    database = Database(Settings(data_dir=tmp_path, database_url=create_database_url()))
    migrate_database(database)
    yield database
    database.engine.dispose()


def test_migrations_produce_declared_schema(database):
    with database.open_reader() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        assert MigrationContext.configure(connection).get_current_revision() == get_latest_schema_version()


def test_migrate_rejects_database_from_later_release(database):
    with database.begin_write() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(Conflict, match="later release"):
        migrate_database(database)


def test_concurrent_writes_commit_and_failed_writes_roll_back(database):
    def insert_row(value):
        with database.begin_write() as connection:
            connection.exec_driver_sql(f"INSERT INTO scrubs (at) VALUES ({value})")
            return 1 / (value % 2)

    with ThreadPoolExecutor(8) as executor:
        failures = [future.exception() for future in [executor.submit(insert_row, value) for value in range(60)]]
    assert sum(isinstance(failure, ZeroDivisionError) for failure in failures) == 30
    with database.open_reader() as connection:
        assert sorted(connection.exec_driver_sql("SELECT at FROM scrubs").scalars()) == list(range(1, 60, 2))
