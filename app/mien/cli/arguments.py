"""The argparse options that several commands share."""

import argparse
import json
from collections.abc import Callable
from datetime import UTC, datetime, tzinfo
from functools import partial
from typing import TYPE_CHECKING, Any

from mien.cli.connection import create_client
from mien.errors import InvalidRequest

if TYPE_CHECKING:
    from mien.client import Client

type Subparsers = argparse._SubParsersAction[argparse.ArgumentParser]
type ClientHandler = Callable[[Client, argparse.Namespace], int | None]  # Returns the exit status; None means 0.

_CLIENT_OPTION_DEFAULTS = {"url": None, "key": None, "collection": None, "json": False}


def add_client_command(
    subparsers: Subparsers, name: str, handler: ClientHandler, summary: str
) -> argparse.ArgumentParser:
    """Add a command that calls a running service."""
    parser = subparsers.add_parser(name, help=summary, description=summary)
    # A subcommand's defaults would overwrite the options given before it, so defaults are applied after parsing.
    add_option = partial(parser.add_argument_group("service").add_argument, default=argparse.SUPPRESS)
    add_option("-c", "--collection", metavar="NAME", help="the collection (default: default)")
    add_option("--url", help="the service URL (default: MIEN_URL, or the service that uses the local data directory)")
    add_option(
        "--key",
        help="the API key; other users can see it in the process list (default: MIEN_KEY, or the initial admin key)",
    )
    add_option("--json", action="store_true", help="print JSON")
    parser.set_defaults(handler=partial(_run_with_client, handler))
    return parser


def add_command_group(
    subparsers: Subparsers, name: str, list_handler: ClientHandler, summary: str
) -> tuple[Subparsers, argparse.ArgumentParser]:
    """Add a command whose default subcommand is `list`. Return its subparsers and the parser of `list`."""
    parser = add_client_command(subparsers, name, list_handler, summary)
    group = parser.add_subparsers(title="commands", metavar="COMMAND")
    return group, add_client_command(group, "list", list_handler, f"list the {name} (the default)")


def add_face_selection_options(parser: argparse.ArgumentParser) -> argparse._MutuallyExclusiveGroup:
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--pick",
        choices=["central", "largest"],
        help="the face to use if there are several (default: refuse the image)",
    )
    add_cropped_option(group)
    return group


def add_force_enrollment_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--force", action="store_true", help="enroll a face that does not match the person's others")


def add_cropped_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--cropped", action="store_true", help="skip detection: images are tight, upright face crops")


def add_liveness_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--liveness", action="store_true", help="refuse prints and screens")


def add_engine_parameter_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set", action="append", type=_parse_engine_parameter, metavar="NAME=VALUE", help="an engine parameter"
    )


def get_explicit_options(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Return those of the options `names` that were given, so that the service's defaults apply to the others."""
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def add_timezone(moment: datetime, timezone: tzinfo | None = None) -> datetime:
    """Read a time without an offset in `timezone`, or else in the local zone."""
    try:
        return (moment if moment.tzinfo else moment.replace(tzinfo=timezone)).astimezone(UTC)
    except OverflowError, ValueError:
        raise InvalidRequest(f"The time {moment} is out of range.") from None


def parse_time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"expected a time, such as 2027-01-31 or 2027-01-31T08:30; got {text!r}"
        ) from None


def _parse_engine_parameter(text: str) -> tuple[str, Any]:
    """Return the name and the value, which is parsed as JSON if possible."""
    name, separator, value = text.partition("=")
    if not separator:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, such as regions=6; got {text!r}")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


def _run_with_client(handler: ClientHandler, args: argparse.Namespace) -> int:
    args = argparse.Namespace(**_CLIENT_OPTION_DEFAULTS | vars(args))
    with create_client(args) as client:
        return handler(client, args) or 0
