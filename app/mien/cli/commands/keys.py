"""`mien keys` and `mien audit`."""

import argparse
from itertools import islice
from typing import TYPE_CHECKING

from mien.cli.arguments import Subparsers, add_client_command, add_command_group
from mien.cli.connection import read_initial_admin_key
from mien.cli.output import format_timestamp, print_json, print_line, print_table, print_warning

if TYPE_CHECKING:
    from mien.client import Client


def add_commands(subparsers: Subparsers) -> None:
    subcommands, _ = add_command_group(subparsers, "keys", _list_keys, "create, list and revoke API keys")
    parser = add_client_command(
        subcommands, "create", _create_key, "create and print an API key; --collection limits its scope"
    )
    parser.add_argument(
        "--role",
        choices=["identify", "enrol", "enroll", "admin"],
        default="identify",
        metavar="ROLE",
        help="identify (default), enroll or admin",
    )
    parser.add_argument("--name", default="", help="a label, shown in the audit log")
    add_client_command(subcommands, "revoke", _revoke_key, "revoke an API key immediately").add_argument(
        "id", type=int, metavar="ID"
    )
    parser = subcommands.add_parser(
        "first", help="print the initial admin key, from MIEN_ADMIN_KEY or the data directory"
    )
    parser.set_defaults(handler=_print_initial_admin_key)

    parser = add_client_command(subparsers, "audit", _list_audit_entries, "show the audit log, newest first")
    parser.add_argument(
        "--limit", type=int, default=50, metavar="N", help="the number of entries, or 0 for all (default: %(default)s)"
    )


def _print_initial_admin_key(_: argparse.Namespace) -> int:
    from mien.settings import load_settings

    print(read_initial_admin_key(load_settings()))
    return 0


def _create_key(client: Client, args: argparse.Namespace) -> None:
    key = client.create_key(args.role, name=args.name, collection=args.collection)
    if args.json:
        print_json(key)
    else:
        print_warning(
            f"Key {key.id}: {key.role}, for {key.collection or 'every collection'}. It cannot be retrieved again."
        )
        print_line(key.key)


def _list_keys(client: Client, args: argparse.Namespace) -> None:
    keys = list(client.keys())
    rows = (
        (key.id, key.name or None, key.role, key.collection or "(all)", "revoked" if key.revoked else "valid")
        for key in keys
    )
    if args.json:
        print_json(keys)
    else:
        print_table(("Key", "Name", "Role", "Collection", "State"), rows)


def _revoke_key(client: Client, args: argparse.Namespace) -> None:
    client.revoke_key(args.id)
    if args.json:
        print_json({"revoked": args.id})
    else:
        print_line(f"Revoked key {args.id}.")


def _list_audit_entries(client: Client, args: argparse.Namespace) -> None:
    matching_entries = (entry for entry in client.audit() if args.collection in (None, entry.collection))
    entries = list(islice(matching_entries, args.limit if args.limit > 0 else None))
    rows = (
        (
            format_timestamp(entry.at),
            entry.key_name or entry.key_id,
            entry.action,
            entry.collection,
            entry.person,
            entry.subject,
        )
        for entry in entries
    )
    if args.json:
        print_json(entries)
    else:
        print_table(("At", "Key", "Action", "Collection", "Person", "Subject"), rows)
