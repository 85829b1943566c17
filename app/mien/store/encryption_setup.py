"""Turning encryption on, converting the existing rows, rotating the master key, and verifying every value."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from cryptography.hazmat.primitives.keywrap import aes_key_wrap
from sqlalchemy import Connection, Select, bindparam, insert, inspect, select, tuple_, update

from mien.errors import Conflict
from mien.schemas.common import EncryptionStatus
from mien.store import pgvector, vacuum
from mien.store.database import Database
from mien.store.encryption import (
    ENCRYPTED_COLUMNS,
    Cipher,
    EncryptedColumn,
    get_cipher,
    get_write_cipher,
    read_state,
    unwrap_data_key,
)
from mien.store.tables import collections, encryption

_DATA_KEY_BYTES = 32


def check_master_key(database: Database, connection: Connection) -> None:
    """Raise Conflict if the database is encrypted, and this process has no key or another one."""
    if inspect(connection).has_table(encryption.name) and (state := read_state(connection)):
        unwrap_data_key(database.keyring.master_key, state.wrapped_key)


def enable_encryption(database: Database, connection: Connection) -> None:
    """Store a new data key, if this process has a master key and the database has no data key."""
    if (master_key := database.keyring.master_key) is None or read_state(connection):
        return
    if not database.sqlite_file:
        # A process without a key reads this table before it writes a sensitive value, so that commits first or fails.
        connection.exec_driver_sql(f"LOCK TABLE {encryption.name}")
        pgvector.drop_all_indexes(connection)
    cipher = Cipher(os.urandom(_DATA_KEY_BYTES))
    has_rows = connection.scalar(select(collections.c.id).limit(1)) is not None
    progress = cipher.encrypt_progress([0, None]) if has_rows else None
    wrapped_key = aes_key_wrap(master_key, cipher.data_key)
    connection.execute(
        insert(encryption).values(id=cipher.key_id, wrapped_key=wrapped_key, conversion_progress=progress)
    )


def get_status(database: Database) -> EncryptionStatus:
    with database.open_reader() as connection:
        state = read_state(connection)
    return "off" if state is None else "on" if state.conversion_progress is None else "converting"


def convert_batch(database: Database) -> bool:
    """Encrypt the next rows and store the position, in one transaction. Return whether more remain."""
    if not database.keyring.has_key or get_status(database) != "converting":
        return False
    with database.begin_write() as connection:
        stored_progress = connection.scalar(select(encryption.c.conversion_progress).with_for_update())
        if stored_progress is None or (cipher := get_write_cipher(connection)) is None:
            return False
        column_index, after_key = cipher.decrypt_progress(stored_progress)
        column = ENCRYPTED_COLUMNS[column_index]
        # Waiting for a row could deadlock with an erasure. The batch fails instead, and is retried.
        rows = connection.execute(_select_batch(column, after_key).with_for_update(nowait=True)).all()
        _encrypt_rows(connection, cipher, column, rows)
        position = [column_index, rows[-1][1:]] if rows else [column_index + 1, None]
        is_finished = position[0] == len(ENCRYPTED_COLUMNS)
        progress = None if is_finished else cipher.encrypt_progress(position)
        connection.execute(update(encryption).values(conversion_progress=progress))
        if is_finished:
            vacuum.request_vacuum(connection)
    return not is_finished


def rotate_master_key(database: Database, new_master_key: bytes) -> None:
    """Wrap the data key with `new_master_key`. Repeating a rotation that has committed succeeds."""
    with database.begin_write() as connection:
        if (wrapped_key := connection.scalar(select(encryption.c.wrapped_key).with_for_update())) is None:
            raise Conflict("The database is not encrypted. To encrypt it, start the service with MIEN_ENCRYPTION_KEY.")
        try:
            data_key = unwrap_data_key(new_master_key, wrapped_key)
        except Conflict:
            data_key = unwrap_data_key(database.keyring.master_key, wrapped_key)
        connection.execute(update(encryption).values(wrapped_key=aes_key_wrap(new_master_key, data_key)))
        vacuum.request_vacuum(connection)
    database.checkpoint_wal()


def iterate_damaged_rows(database: Database) -> Iterator[str]:
    """Decrypt every stored value, and yield a description of each row that fails authentication."""
    for column in ENCRYPTED_COLUMNS:
        after_key = None
        while True:
            with database.open_reader() as connection:
                cipher, rows = get_cipher(connection), connection.execute(_select_batch(column, after_key)).all()
            if not rows:
                break
            after_key = rows[-1][1:]
            for row in rows:
                if column.decrypt_or_report(cipher, row[0], row[1:]) is None:
                    yield column.describe_row(row[1:])


def _select_batch(column: EncryptedColumn, after_key: Sequence[Any] | None) -> Select[*tuple[Any, ...]]:
    """Select the stored value, then the key, of the rows that follow `after_key`."""
    key_columns = [column.column.table.c[name] for name in column.key_names]
    statement = select(column.column, *key_columns).where(column.column.is_not(None))
    if after_key is not None:
        statement = statement.where(tuple_(*key_columns) > tuple(after_key))
    return statement.order_by(*key_columns).limit(column.batch_size)


def _encrypt_rows(
    connection: Connection, cipher: Cipher, column: EncryptedColumn, rows: Sequence[Sequence[Any]]
) -> None:
    table, parameter_names = column.column.table, [f"key_{name}" for name in column.key_names]
    is_row = [table.c[name] == bindparam(f"key_{name}") for name in column.key_names]
    parameter_sets = [
        {column.column.key: column.encrypt(cipher, stored, tuple(key)), **dict(zip(parameter_names, key, strict=True))}
        for stored, *key in rows
        if not column.is_encrypted(stored)
    ]
    if parameter_sets:
        connection.execute(update(table).where(*is_row), parameter_sets)
