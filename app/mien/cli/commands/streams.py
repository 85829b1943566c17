"""`mien streams`."""

import argparse
import getpass
import sys
from typing import TYPE_CHECKING

from mien.cli.arguments import Subparsers, add_client_command, add_command_group, get_explicit_options
from mien.cli.output import print_json, print_line, print_table

if TYPE_CHECKING:
    from mien.client import Client
    from mien.schemas import Stream

_URL_HELP = "rtsp://, or http:// for MJPEG; - reads it from standard input, which keeps a password out of the history"


def add_commands(subparsers: Subparsers) -> None:
    subcommands, _ = add_command_group(subparsers, "streams", _list_streams, "add, list and remove camera streams")
    add_parser = add_client_command(
        subcommands, "add", _add_stream, "watch a camera, and record an event for each visit"
    )
    change_parser = add_client_command(subcommands, "set", _change_stream, "change a stream, and reconnect it")
    remove_parser = add_client_command(subcommands, "remove", _remove_stream, "remove a stream; its events stay")
    for parser in (add_parser, change_parser, remove_parser):
        parser.add_argument("name", metavar="NAME", help="lowercase letters, digits, - and _")
    add_parser.add_argument("stream_url", metavar="URL", help=_URL_HELP)
    change_parser.add_argument("stream_url", metavar="URL", nargs="?", help=_URL_HELP)
    for parser in (add_parser, change_parser):
        parser.add_argument("--enabled", action=argparse.BooleanOptionalAction, help="whether it is watched")
        parser.add_argument(
            "--require-liveness", action=argparse.BooleanOptionalAction, help="refuse prints and screens"
        )


def _list_streams(client: Client, args: argparse.Namespace) -> None:
    streams = list(client.streams())
    if args.json:
        print_json(streams)
    else:
        rows = ((each.name, each.state, f"{each.frame_rate:.1f}", each.url, each.last_error) for each in streams)
        print_table(("Stream", "State", "Frames/s", "URL", "Last error"), rows)


def _add_stream(client: Client, args: argparse.Namespace) -> None:
    options = get_explicit_options(args, "enabled", "require_liveness")
    _print_stream(args, "Added", client.create_stream(args.name, _read_url(args.stream_url), **options))


def _change_stream(client: Client, args: argparse.Namespace) -> None:
    options, url = get_explicit_options(args, "enabled", "require_liveness"), args.stream_url
    _print_stream(args, "Changed", client.change_stream(args.name, url=url and _read_url(url), **options))


def _remove_stream(client: Client, args: argparse.Namespace) -> None:
    client.delete_stream(args.name)
    if args.json:
        print_json({"removed": args.name})
    else:
        print_line(f"Removed stream {args.name}.")


def _read_url(argument: str) -> str:
    if argument != "-":
        return argument
    return getpass.getpass("URL: ") if sys.stdin.isatty() else sys.stdin.readline()


def _print_stream(args: argparse.Namespace, verb: str, stream: Stream) -> None:
    if args.json:
        print_json(stream)
    else:
        print_line(f"{verb} stream {stream.name}, {stream.url}. `mien streams` shows its state.")
