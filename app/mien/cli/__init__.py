"""The `mien` command. Handlers import their dependencies when they run, so that `mien --help` is fast."""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from mien.cli.caches import configure_cache_directories
from mien.cli.commands import (
    archive,
    bulk_import,
    collections,
    compare,
    encryption,
    evaluate,
    events,
    fetch_models,
    keys,
    liveness,
    models,
    people,
    recognition,
    serve,
    streams,
)
from mien.cli.output import print_warning
from mien.errors import MienError

_COMMAND_MODULES = (
    serve,
    recognition,
    compare,
    liveness,
    bulk_import,
    people,
    streams,
    events,
    collections,
    models,
    keys,
    archive,
    encryption,
    evaluate,
    fetch_models,
)
# Shells report a signal as 128 plus its number.
_EXIT_INTERRUPTED = 130
_EXIT_BROKEN_PIPE = 141


class _VersionAction(argparse.Action):
    """argparse's own action needs the version in advance, and reading the package metadata would slow every command."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"mien {version('mien')}")
        parser.exit()


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="mien", description="A self-hosted face identification service.")
    parser.add_argument("--version", action=_VersionAction, nargs=0, help="show the version and exit")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in _COMMAND_MODULES:
        module.add_commands(subparsers)
    args = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The terminal's encoding may not cover every id.
    try:
        configure_cache_directories()
        exit_status = args.handler(args)
        sys.stdout.flush()
        return exit_status
    except BrokenPipeError:  # As in `mien people | head`. Python would flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _EXIT_BROKEN_PIPE
    except (MienError, OSError) as error:
        print_warning(f"mien: {error}")
        return 1
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
