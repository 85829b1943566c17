"""`mien encryption`. These commands open the database themselves, so no key passes through the HTTP API."""

import argparse
import base64
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from mien.cli.arguments import Subparsers
from mien.cli.output import format_count, print_line
from mien.errors import Conflict, InvalidRequest

if TYPE_CHECKING:
    from mien.store.database import Database


def add_commands(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("encryption", help="generate and rotate the key for encryption at rest")
    subcommands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    subcommands.add_parser("generate-key", help="print a new key").set_defaults(handler=_generate_key)
    parser = subcommands.add_parser("rotate", help="replace MIEN_ENCRYPTION_KEY with a key that you have saved")
    parser.add_argument("--new-key-file", type=Path, required=True, metavar="FILE", help="the file with the new key")
    parser.set_defaults(handler=_rotate_key)
    subcommands.add_parser("verify", help="authenticate every stored value").set_defaults(handler=_verify_values)


def _generate_key(_: argparse.Namespace) -> int:
    from mien.settings import ENCRYPTION_KEY_BYTES

    print(base64.b64encode(secrets.token_bytes(ENCRYPTION_KEY_BYTES)).decode())
    return 0


def _rotate_key(args: argparse.Namespace) -> int:
    from mien.settings import read_encryption_key_file
    from mien.store.encryption_setup import rotate_master_key

    new_key = read_encryption_key_file(args.new_key_file)
    with _open_database() as database:
        if new_key == database.keyring.master_key:
            raise InvalidRequest("The new key equals MIEN_ENCRYPTION_KEY, which must be the current key.")
        rotate_master_key(database, new_key)
    print_line("The new key now opens the database, and the old one does not. Restart each replica with the new key.")
    return 0


def _verify_values(_: argparse.Namespace) -> int:
    from mien.store.encryption_setup import get_status, iterate_damaged_rows

    damaged_count = 0
    with _open_database() as database:
        if (status := get_status(database)) != "on":
            raise Conflict(f"Encryption is {status}, so there are values that cannot be authenticated.")
        for description in iterate_damaged_rows(database):
            print_line(description)
            damaged_count += 1
    print_line(f"{format_count(damaged_count, 'value')} failed authentication.")
    return int(damaged_count > 0)


@contextmanager
def _open_database() -> Iterator[Database]:
    from mien.settings import load_settings
    from mien.store.database import Database
    from mien.store.migrate import require_latest_schema

    database = Database(load_settings())
    try:
        if not database.keyring.has_key:
            raise InvalidRequest("Set MIEN_ENCRYPTION_KEY or MIEN_ENCRYPTION_KEY_FILE to the current key.")
        require_latest_schema(database)
        yield database
    finally:
        database.engine.dispose()
