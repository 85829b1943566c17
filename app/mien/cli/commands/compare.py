"""`mien compare`."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from mien.cli.arguments import Subparsers, add_client_command, add_liveness_option
from mien.cli.commands.recognition import EXIT_NO_MATCH
from mien.cli.output import escape_text, print_json, print_line

if TYPE_CHECKING:
    from mien.client import Client


def add_commands(subparsers: Subparsers) -> None:
    summary = f"compare a selfie with an ID card or a photo, storing nothing; a non-match exits with {EXIT_NO_MATCH}"
    parser = add_client_command(subparsers, "compare", _compare_photos, summary)
    parser.add_argument("image", metavar="SELFIE", type=Path)
    parser.add_argument("reference", metavar="REFERENCE", type=Path)
    parser.add_argument(
        "--engine", choices=["mslbp", "neural"], help="(default: neural, if the server has its network)"
    )
    parser.add_argument("--target-fmr", type=float, metavar="RATE", help="target false match rate (default: 0.001)")
    add_liveness_option(parser)


def _compare_photos(client: Client, args: argparse.Namespace) -> int:
    options = {"engine": args.engine, "target_fmr": args.target_fmr, "liveness": args.liveness}
    result = client.compare(args.image, args.reference, **options)
    if args.json:
        print_json(result)
    else:
        details = f"distance {escape_text(result.distance)}, threshold {escape_text(result.threshold)}, {result.engine}"
        if result.rejected_field:
            details = f"{getattr(args, result.rejected_field)}: {result.reason}; {details}"
        print_line(f"{args.image} {'matches' if result.match else 'does not match'} {args.reference} ({details})")
    return 0 if result.match else EXIT_NO_MATCH
