"""`mien events` and `mien webhooks`."""

import argparse
from collections import defaultdict
from collections.abc import Iterable
from datetime import date, datetime, tzinfo
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from mien.cli.arguments import Subparsers, add_client_command, add_command_group, add_timezone, parse_time
from mien.cli.output import escape_text, format_count, print_json, print_line, print_table, print_warning
from mien.errors import InvalidRequest

if TYPE_CHECKING:
    from mien.client import Client
    from mien.schemas import Event, EventType

_DEFAULT_LIMIT = 100
_DAILY_HEADER = ("date", "person", "first_match", "last_match", "matches")


def add_commands(subparsers: Subparsers) -> None:
    parser = add_client_command(subparsers, "events", _run_events, "list or follow events, or write attendance as CSV")
    parser.add_argument("--person", metavar="PERSON")
    parser.add_argument("--stream", metavar="NAME")
    _add_type_option(parser)
    for option, meaning in (("--since", "from"), ("--until", "before")):
        parser.add_argument(option, type=parse_time, metavar="TIME", help=f"only events {meaning} this date or time")
    parser.add_argument(
        "--timezone", type=_parse_timezone, metavar="ZONE", help="an IANA name (default: the local zone)"
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument(
        "--limit", type=int, help=f"how many of the latest to list; 0 for all (default: {_DEFAULT_LIMIT})"
    )
    mode.add_argument("-f", "--follow", action="store_true", help="print new events as they happen")
    mode.add_argument(
        "--daily", type=Path, metavar="FILE", help="write each person's first and last match of each day as CSV"
    )

    subcommands, _ = add_command_group(subparsers, "webhooks", _list_webhooks, "list, create and delete webhooks")
    parser = add_client_command(subcommands, "create", _create_webhook, "send events to a URL, and print the secret")
    parser.add_argument("webhook_url", metavar="URL")
    _add_type_option(parser)
    parser = add_client_command(subcommands, "delete", _delete_webhook, "delete a webhook")
    parser.add_argument("id", type=int, metavar="ID")


def _add_type_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--type", dest="types", action="append", metavar="TYPE", help="such as face.matched; repeatable (default: all)"
    )


def _run_events(client: Client, args: argparse.Namespace) -> None:
    if args.follow:
        return _follow_events(client, args)
    if args.daily and args.types:
        raise InvalidRequest("--daily counts only face.matched events, so it takes no --type.")
    if (args.limit or 0) < 0:
        raise InvalidRequest(f"--limit must be at least 0, got {args.limit}.")
    since, until = (moment and add_timezone(moment, args.timezone) for moment in (args.since, args.until))
    types: list[EventType] | None = ["face.matched"] if args.daily else args.types
    events = client.events(person=args.person, types=types, stream=args.stream, since=since, until=until)
    if args.daily:
        return _write_daily_matches(events, args)
    limit = _DEFAULT_LIMIT if args.limit is None else args.limit
    latest = list(islice(events, limit or None))[::-1]
    if args.json:
        print_json(latest)
    else:
        header = "Event", "Time", "Type", "Person", "Stream", "Reason"
        print_table(header, (_build_row(event, args.timezone) for event in latest))
    if limit and next(events, None):
        print_warning(f"These are the latest {limit}. To list all, add --limit 0.")
    return None


def _follow_events(client: Client, args: argparse.Namespace) -> None:
    if args.since or args.until:
        raise InvalidRequest("--follow prints only new events, so it takes neither --since nor --until.")
    for event in client.follow_events(person=args.person, types=args.types, stream=args.stream):
        line = event.model_dump_json() if args.json else "  ".join(map(escape_text, _build_row(event, args.timezone)))
        print(line, flush=True)


def _build_row(event: Event, timezone: tzinfo | None) -> tuple[object, ...]:
    local_time = f"{event.time.astimezone(timezone):%Y-%m-%d %H:%M:%S}"
    return event.id, local_time, event.type, event.person, event.stream, event.reason


def _write_daily_matches(events: Iterable[Event], args: argparse.Namespace) -> None:
    from mien.datasets.csv_writer import write_csv

    spans: dict[tuple[date, str], tuple[datetime, datetime]] = {}
    counts: dict[tuple[date, str], int] = defaultdict(int)
    for event in events:
        key = event.time.astimezone(args.timezone).date(), event.person or ""
        first, last = spans.get(key, (event.time, event.time))
        spans[key] = (
            min(first, event.time),
            max(last, event.time),
        )  # In UTC, since local times repeat as clocks go back.
        counts[key] += 1
    rows = [
        (str(day), person, *(_format_time(moment, args.timezone) for moment in span), str(counts[day, person]))
        for (day, person), span in sorted(spans.items())
    ]
    write_csv(args.daily, _DAILY_HEADER, rows)
    if args.json:
        print_json({"file": escape_text(args.daily), "rows": len(rows)})
    else:
        print_line(f"Wrote {args.daily} ({format_count(len(rows), 'row')}).")


def _list_webhooks(client: Client, args: argparse.Namespace) -> None:
    webhooks = list(client.webhooks())
    if args.json:
        print_json(webhooks)
    else:
        rows = (
            (each.id, each.url, each.backlog, each.dropped, each.last_error, ",".join(each.types)) for each in webhooks
        )
        print_table(("Webhook", "URL", "Backlog", "Dropped", "Last error", "Types"), rows)


def _create_webhook(client: Client, args: argparse.Namespace) -> None:
    webhook = client.create_webhook(args.webhook_url, types=args.types)
    if args.json:
        print_json(webhook)
    else:
        print_warning(f"Created webhook {webhook.id}. Its signing secret cannot be shown again:")
        print_line(webhook.secret)


def _delete_webhook(client: Client, args: argparse.Namespace) -> None:
    client.delete_webhook(args.id)
    if args.json:
        print_json({"deleted": args.id})
    else:
        print_line(f"Deleted webhook {args.id}.")


def _format_time(moment: datetime, timezone: tzinfo | None) -> str:
    return moment.astimezone(timezone).isoformat(timespec="seconds")


def _parse_timezone(text: str) -> tzinfo:
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    try:
        return ZoneInfo(text)
    except OSError, ValueError, ZoneInfoNotFoundError:
        raise argparse.ArgumentTypeError(f"expected an IANA name, such as Europe/Berlin; got {text!r}") from None
