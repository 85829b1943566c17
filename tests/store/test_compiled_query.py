import pytest
from sqlalchemy import bindparam, select
from sqlalchemy.exc import DBAPIError

from mien.settings import Settings
from mien.store.compiled_query import CompiledQuery
from mien.store.database import Database
from mien.store.migrate import migrate_database
from mien.store.tables import keys


def test_query_raises_when_parameter_is_missing(create_database_url, tmp_path):
    migrate_database(database := Database(Settings(data_dir=tmp_path, database_url=create_database_url())))
    query = CompiledQuery(int, select(keys.c.id).where(keys.c.name == bindparam("key_name")))
    with database.open_reader() as connection:
        assert query.fetch_all(connection, key_name="front door") == []
        with pytest.raises((KeyError, DBAPIError), match="key_name"):
            query.fetch_all(connection, misspelled_name="front door")
    database.engine.dispose()
