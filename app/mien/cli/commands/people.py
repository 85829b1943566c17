"""`mien people`."""

import argparse
import json
import re
from functools import partial
from typing import TYPE_CHECKING

from mien.cli.arguments import Subparsers, add_client_command, add_command_group, add_timezone, parse_time
from mien.cli.commands.archive import add_export_options, write_export
from mien.cli.interaction import require_confirmation, wait_for_job
from mien.cli.output import format_count, format_timestamp, print_json, print_line, print_table
from mien.errors import Conflict

if TYPE_CHECKING:
    from mien.client import Client
    from mien.schemas import Person

_MAX_FILE_STEM_LENGTH = 60  # At 4 bytes a character, within the 255 that file systems allow.


def add_commands(subparsers: Subparsers) -> None:
    subcommands, parser = add_command_group(subparsers, "people", _list_people, "list, rename, export and erase people")
    parser.add_argument("search", nargs="?", default="", metavar="TEXT", help="list only ids that contain this text")

    add_client_command(subcommands, "show", _show_person, "show a person and their faces").add_argument(
        "person", metavar="PERSON"
    )

    parser = add_client_command(subcommands, "rename", _rename_person, "change a person's id")
    parser.add_argument("person", metavar="PERSON")
    parser.add_argument("to", metavar="NEW_ID")
    parser.add_argument("--merge", action="store_true", help="if NEW_ID exists, move the faces to that person")

    parser = add_client_command(subcommands, "expire", _set_expiry, "set when a person is erased")
    parser.add_argument("person", metavar="PERSON")
    parser.add_argument(
        "time",
        type=lambda text: None if text == "default" else parse_time(text),
        metavar="TIME",
        help="a time, or `default` for the collection's retention",
    )

    parser = add_client_command(subcommands, "export", _export_person, "write all that is held on a person as a ZIP")
    parser.add_argument("person", metavar="PERSON")
    add_export_options(parser, "PERSON.zip")

    parser = add_client_command(subcommands, "erase", _erase_people, "erase people and their faces")
    parser.add_argument("people", metavar="PERSON", nargs="+")
    parser.add_argument("--yes", action="store_true", help="skip the confirmation prompt")

    add_client_command(
        subcommands, "duplicates", _find_duplicates, "list pairs of ids that are probably the same person"
    )


def _list_people(client: Client, args: argparse.Namespace) -> None:
    people = list(client.people(getattr(args, "search", "")))
    if args.json:
        print_json(people)
    else:
        _print_person_table(people)


def _show_person(client: Client, args: argparse.Namespace) -> None:
    person, faces = client.get_person(args.person), list(client.faces(args.person))
    if args.json:
        print_json({**dict(person), "face_ids": [face.face_id for face in faces]})
    else:
        _print_person_table([person])
        print()
        print_table(("Face", "Enrolled"), ((face.face_id, format_timestamp(face.created_at)) for face in faces))


def _rename_person(client: Client, args: argparse.Namespace) -> None:
    try:
        person = client.rename(args.person, args.to, merge=args.merge)
    except Conflict:
        raise Conflict(f"A person with the id {args.to!r} exists. If both are the same person, add --merge.") from None
    _print_person(person, args)


def _set_expiry(client: Client, args: argparse.Namespace) -> None:
    _print_person(client.set_expiry(args.person, args.time and add_timezone(args.time)), args)


def _export_person(client: Client, args: argparse.Namespace) -> None:
    file_stem = re.sub(r"[^\w-]", "_", args.person)[:_MAX_FILE_STEM_LENGTH]
    write_export(args, f"{file_stem}.zip", partial(client.export_person, args.person))


def _print_person(person: Person, args: argparse.Namespace) -> None:
    if args.json:
        print_json(person)
    else:
        _print_person_table([person])


def _erase_people(client: Client, args: argparse.Namespace) -> None:
    # Every id is looked up first, so that a misspelled one aborts the command before anything is erased.
    face_counts = {record.person: record.faces for record in map(client.get_person, args.people)}
    summary = (
        f"{format_count(len(face_counts), 'person', 'people')} and {format_count(sum(face_counts.values()), 'face')}"
    )
    require_confirmation(args, f"Erase {summary}?")
    for person in face_counts:
        client.erase(person)
    if args.json:
        print_json({"erased": list(face_counts)})
    else:
        print_line(f"Erased {summary}.")


def _find_duplicates(client: Client, args: argparse.Namespace) -> None:
    from mien.schemas import Duplicates

    duplicates = wait_for_job(client, client.find_duplicates()).result
    assert isinstance(duplicates, Duplicates)
    if args.json:
        print_json(duplicates)
        return
    if duplicates.pairs:
        print_table(
            ("Person", "Possible duplicate", "Distance"),
            ((pair.person, pair.other, pair.distance) for pair in duplicates.pairs),
        )
    if duplicates.rejected_count:
        print_line(f"Matching pairs that are marked as different people, and not listed: {duplicates.rejected_count}.")
    elif not duplicates.pairs:
        print_line("No two people match each other.")


def _print_person_table(people: list[Person]) -> None:
    def build_row(record: Person) -> tuple[object, ...]:
        return (
            record.person,
            record.faces,
            format_timestamp(record.created_at),
            record.expires_at and format_timestamp(record.expires_at),
            json.dumps(record.metadata, ensure_ascii=False),
        )

    print_table(("Person", "Faces", "Added", "Expires", "Metadata"), map(build_row, people))
