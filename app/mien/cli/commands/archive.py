"""`mien export` and `mien restore`."""

import argparse
import sys
from collections.abc import Callable
from getpass import getpass
from pathlib import Path
from typing import TYPE_CHECKING

from mien.cli.arguments import Subparsers, add_client_command
from mien.cli.commands.collections import print_collection
from mien.cli.output import escape_text, format_count, print_json, print_line, print_warning
from mien.errors import InvalidRequest

if TYPE_CHECKING:
    from mien.client import Client

_STANDARD_STREAM = Path("-")


def add_commands(subparsers: Subparsers) -> None:
    parser = add_client_command(
        subparsers, "export", _export_collection, "export a collection to an archive, without downtime"
    )
    add_export_options(parser, "COLLECTION.mien.gz")

    parser = add_client_command(
        subparsers, "restore", _restore_collection, "restore an archive into a new or empty collection"
    )
    parser.add_argument("file", type=Path, metavar="FILE", help="the archive, or - for standard input")
    parser.add_argument(
        "--include-erased", action="store_true", help="also restore people who were erased or have expired since"
    )
    parser.add_argument("--decrypt", action="store_true", help="ask for the passphrase of an encrypted archive")
    _add_passphrase_option(parser)


def add_export_options(parser: argparse.ArgumentParser, default_name: str) -> None:
    parser.add_argument(
        "file", type=Path, nargs="?", metavar="FILE", help=f"- is standard output (default: {default_name})"
    )
    parser.add_argument("--force", action="store_true", help="replace the file if it exists")
    parser.add_argument("--encrypt", action="store_true", help="ask for a passphrase, and encrypt the file as age")
    _add_passphrase_option(parser)


def write_export(args: argparse.Namespace, default_name: str, export: Callable[..., None]) -> None:
    """`export` takes the file and `passphrase`."""
    if args.file == _STANDARD_STREAM:
        if sys.stdout.isatty():
            raise InvalidRequest("Standard output is a terminal. Redirect it, or give a file.")
        return export(sys.stdout.buffer, passphrase=_read_passphrase(args, args.encrypt, is_new=True))
    file = args.file or Path()
    if file.is_dir():
        file /= f"{default_name}.age" if args.encrypt or args.passphrase_file else default_name
    if not file.parent.is_dir():
        raise InvalidRequest(f"The directory {file.parent} does not exist.")
    if file.exists() and not (args.force and file.is_file()):
        raise InvalidRequest(f"{file} exists. Choose another path, or add --force to replace it.")
    export(file, passphrase=_read_passphrase(args, args.encrypt, is_new=True))
    size_bytes = file.stat().st_size
    if args.json:
        return print_json({"file": escape_text(file), "bytes": size_bytes})
    return print_line(f"Wrote {file} ({size_bytes / 1e6:.1f} MB).")


def _add_passphrase_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--passphrase-file", type=Path, metavar="FILE", help="read the passphrase from its first line")


def _read_passphrase(args: argparse.Namespace, should_ask: bool, *, is_new: bool) -> str | None:
    if args.passphrase_file:
        try:
            return args.passphrase_file.read_text(encoding="utf-8-sig").partition("\n")[0]
        except UnicodeError:
            raise InvalidRequest(f"{args.passphrase_file} must be UTF-8 text.") from None
    if not should_ask:
        return None
    if not sys.stdin.isatty():
        raise InvalidRequest("There is no terminal on which to ask for the passphrase. Give --passphrase-file.")
    passphrase = getpass("Passphrase: ")
    if is_new and getpass("Repeat it: ") != passphrase:
        raise InvalidRequest("The two passphrases differ. Nothing was written.")
    return passphrase


def _export_collection(client: Client, args: argparse.Namespace) -> None:
    write_export(args, f"{client.collection}.mien.gz", client.export)


def _restore_collection(client: Client, args: argparse.Namespace) -> None:
    file = Path("/dev/stdin") if args.file == _STANDARD_STREAM else args.file
    passphrase = _read_passphrase(args, args.decrypt, is_new=False)
    collection = client.restore(file, include_erased=args.include_erased, passphrase=passphrase)
    print_collection(collection, args)
    if collection.skipped_people:
        skipped = format_count(collection.skipped_people, "person", "people")
        print_warning(f"Skipped {skipped}, erased or expired since the export. --include-erased restores everyone.")
