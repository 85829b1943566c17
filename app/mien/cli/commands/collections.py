"""`mien collections`."""

import argparse
from functools import partial
from typing import TYPE_CHECKING, Any

from mien.cli.arguments import Subparsers, add_client_command, add_command_group, get_explicit_options
from mien.cli.interaction import require_confirmation
from mien.cli.output import format_count, print_json, print_line, print_table
from mien.errors import InvalidRequest

if TYPE_CHECKING:
    from mien.client import Client
    from mien.schemas import Collection

# Of `create` and `set`.
_SHARED_OPTIONS = (
    "target_fpir",
    "target_fmr",
    "public_metadata_keys",
    "event_retention_days",
    "retention_days",
    "record_searches",
    "event_images",
    "require_liveness",
    "liveness_threshold",
)


def add_commands(subparsers: Subparsers) -> None:
    subcommands, _ = add_command_group(
        subparsers, "collections", _list_collections, "list, create, update and delete collections"
    )
    show_parser = add_client_command(
        subcommands, "show", _show_collection, "show a collection and its threshold calibration"
    )
    create_parser = add_client_command(subcommands, "create", _create_collection, "create a collection")
    set_parser = add_client_command(
        subcommands, "set", _update_collection, "set a collection's target error rates or fixed thresholds"
    )
    delete_parser = add_client_command(
        subcommands, "delete", _delete_collection, "delete a collection, and erase everyone in it"
    )
    for parser in (show_parser, set_parser):
        parser.add_argument("name", nargs="?", metavar="NAME", help="(default: the value of --collection)")
    for parser in (create_parser, delete_parser):
        parser.add_argument("name", metavar="NAME")
    for parser in (create_parser, set_parser):
        parser.add_argument(
            "--target-fpir", type=float, metavar="RATE", help="target false positive identification rate"
        )
        parser.add_argument("--target-fmr", type=float, metavar="RATE", help="target false match rate of verification")
        parser.add_argument(
            "--public-metadata-keys",
            type=lambda text: [key.strip() for key in text.split(",") if key.strip()],
            metavar="KEY,...",
            help="the metadata keys that a match returns to any API key; '' for none",
        )
        parser.add_argument(
            "--retention-days",
            type=partial(_parse_number_or, "forever"),
            metavar="DAYS",
            help="how long people are kept, or `forever`",
        )
        parser.add_argument("--event-retention-days", type=float, metavar="DAYS", help="how long events are kept")
        parser.add_argument("--liveness-threshold", type=float, metavar="SCORE", help="the lowest score of a live face")
        for option, summary in (
            ("--require-liveness", "match only faces that pass the liveness check"),
            ("--record-searches", "record searches as events"),
            ("--event-images", "store a crop with each face event"),
        ):
            parser.add_argument(option, action=argparse.BooleanOptionalAction, help=summary)
    create_parser.add_argument("--engine", choices=["mslbp", "neural"], help="(default: mslbp)")
    for option in ("--threshold", "--verify-threshold"):
        set_parser.add_argument(
            option, type=partial(_parse_number_or, "auto"), metavar="DISTANCE", help="a distance, or `auto`"
        )
    set_parser.add_argument(
        "--confirm", type=int, metavar="COUNT", help="the number of people whom a shorter retention affects"
    )
    delete_parser.add_argument("--yes", action="store_true", help="skip the confirmation prompt")


def _list_collections(client: Client, args: argparse.Namespace) -> None:
    collections = list(client.collections())
    if args.json:
        print_json(collections)
    else:
        _print_collection_table(collections)


def _show_collection(client: Client, args: argparse.Namespace) -> None:
    print_collection(_select_collection(client, args).get_collection(), args)


def _create_collection(client: Client, args: argparse.Namespace) -> None:
    settings = _get_settings(args, "engine")
    print_collection(_select_collection(client, args).create_collection(args.name, **settings), args)


def _update_collection(client: Client, args: argparse.Namespace) -> None:
    settings = _get_settings(args, "threshold", "verify_threshold", "confirm")
    print_collection(_select_collection(client, args).change_collection(**settings), args)


def _delete_collection(client: Client, args: argparse.Namespace) -> None:
    if person_count := _select_collection(client, args).get_collection().people:
        require_confirmation(args, f"Erase {format_count(person_count, 'person', 'people')} with {args.name}?")
    client.delete_collection(args.name, erase_everyone=bool(person_count))
    if args.json:
        print_json({"deleted": args.name})
    else:
        print_line(f"Deleted {args.name}.")


def _get_settings(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    options = get_explicit_options(args, *names, *_SHARED_OPTIONS)
    return {name: None if value in ("auto", "forever") else value for name, value in options.items()}


def _select_collection(client: Client, args: argparse.Namespace) -> Client:
    if args.name is None:
        return client
    if args.collection not in (None, args.name):
        raise InvalidRequest(f"Specify one collection, not both {args.name} and {args.collection}.")
    return client.using(args.name)


def print_collection(collection: Collection, args: argparse.Namespace) -> None:
    if args.json:
        print_json(collection)
    else:
        _print_collection_table([collection])
        print_line(collection.calibration.basis if collection.calibration else collection.error or "")


def _print_collection_table(collections: list[Collection]) -> None:
    rows = (
        (item.name, item.people, item.faces, item.engine, item.model, item.threshold, f"{item.target_fpir:g}")
        for item in collections
    )
    print_table(("Collection", "People", "Faces", "Engine", "Model", "Threshold", "Target FPIR"), rows)


def _parse_number_or(keyword: str, text: str) -> float | str:
    try:
        return text if text == keyword else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a number or `{keyword}`; got {text!r}") from None
