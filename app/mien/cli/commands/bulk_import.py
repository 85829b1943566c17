"""`mien import`."""

import argparse
import csv
import os
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from mien.cli.arguments import Subparsers, add_client_command, add_face_selection_options, add_force_enrollment_option
from mien.cli.interaction import require_confirmation
from mien.cli.output import (
    escape_text,
    format_count,
    open_progress_bar,
    print_json,
    print_line,
    print_table,
    print_warning,
)
from mien.errors import InvalidRequest, NotFound, Unavailable

if TYPE_CHECKING:
    from mien.client import Client
    from mien.importer.duplicates import Duplicate
    from mien.importer.entries import Entry, Outcome

_DEFAULT_REPORT_PATH = Path("mien-refused.csv")
_MAX_PRINTED_ERRORS = 10
_MAX_PRINTED_DUPLICATES = 10
_JOBS_PER_CPU = 2
_MIN_DEFAULT_JOBS = 4
_MAX_DEFAULT_JOBS = 32
_MAX_JOBS = 64  # The size of the client's connection pool.
_UPLOAD_RETRIES = 8  # About a minute of backoff, which covers a brief overload or a restart.


def add_commands(subparsers: Subparsers) -> None:
    parser = add_client_command(
        subparsers, "import", _import_source, "enroll images from a directory, a ZIP archive or a roster"
    )
    parser.add_argument(
        "source", type=Path, metavar="SOURCE", help="a directory, a ZIP archive, or a CSV or .xlsx roster"
    )
    parser.add_argument(
        "--by",
        choices=["folder", "top-folder", "file", "numbered-file"],
        help="the source of the person id: the parent directory, the top-level directory, the file name, or the file "
        "name without a trailing number (default: the parent directory if there is one, or else the file name)",
    )
    _add_roster_options(parser)
    parser.add_argument("--sync", action="store_true", help="also erase the people who are not in SOURCE, after asking")
    parser.add_argument("--yes", action="store_true", help="skip the confirmation prompt of --sync")
    add_face_selection_options(parser)
    add_force_enrollment_option(parser)
    parser.add_argument("--dry-run", action="store_true", help="list each file's person id without enrolling")
    parser.add_argument(
        "--report",
        type=Path,
        metavar="CSV",
        help=f"the report of refused and skipped files (default: {_DEFAULT_REPORT_PATH})",
    )
    parser.add_argument(
        "--zip-encoding",
        default="utf-8",
        metavar="NAME",
        help="the encoding of file names in a ZIP archive, such as cp850",
    )
    default_jobs = min(max(_JOBS_PER_CPU * (os.process_cpu_count() or 1), _MIN_DEFAULT_JOBS), _MAX_DEFAULT_JOBS)
    parser.add_argument(
        "--jobs", type=int, default=default_jobs, metavar="N", help="concurrent batches (default: %(default)s)"
    )


def _add_roster_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("rosters")
    group.add_argument("--id-column", metavar="NAME", help="the column of person ids")
    group.add_argument("--image-column", metavar="NAME", help="the column of image paths")
    group.add_argument(
        "--images",
        type=Path,
        metavar="DIRECTORY",
        help="the directory or ZIP archive of the images. Without an image column, they are joined to the rows by id",
    )
    group.add_argument(
        "--metadata-columns",
        type=lambda text: [name for name in next(csv.reader([text], skipinitialspace=True), []) if name],
        metavar="NAME,...",
        help="the columns to store as metadata; '' for none (default: all others)",
    )
    group.add_argument(
        "--encoding", metavar="NAME", help="the encoding of a CSV file that is not Unicode, such as cp1252"
    )
    group.add_argument("--sheet", metavar="NAME", help="the sheet of a workbook that has several rosters")


def _import_source(client: Client, args: argparse.Namespace) -> int:
    from mien.import_plan.columns import RosterOptions
    from mien.importer.sources import SourceOptions, open_source

    report_path = args.report or _DEFAULT_REPORT_PATH
    if not 1 <= args.jobs <= _MAX_JOBS:
        raise InvalidRequest(f"--jobs must be from 1 to {_MAX_JOBS}, got {args.jobs}.")
    if report_path.resolve() == args.source.resolve():
        raise InvalidRequest(f"The report would overwrite {args.source}. Choose another path with --report.")
    roster_options = RosterOptions(args.id_column, args.image_column, args.metadata_columns, args.sheet)
    options = SourceOptions(args.by, args.zip_encoding, args.images, args.encoding, roster_options)
    with open_source(args.source, options) as (source_entries, metadata_columns):
        entries = [entry for entry in source_entries if not (entry.error and Path(entry.file).name == report_path.name)]
        _warn_about_numbered_files(entries, args)
        if metadata_columns:
            advice = " Choose them with --metadata-columns." if args.metadata_columns is None else ""
            print_warning(f"These columns are stored as metadata: {', '.join(metadata_columns)}.{advice}")
        departed_people = _confirm_departures(client, entries, args) if args.sync else []
        if args.dry_run:
            _print_dry_run(entries, args)
            return 0
        outcomes, duplicates = _upload_entries(client, entries, args)
    for person in departed_people:
        with suppress(NotFound):
            client.erase(person)
    return _report_outcomes(outcomes, duplicates, departed_people, report_path, args)


def _confirm_departures(client: Client, entries: list[Entry], args: argparse.Namespace) -> list[str]:
    from mien.importer.departures import list_departed_people

    if people := list_departed_people(client, entries):
        print_warning(f"--sync erases {format_count(len(people), 'person', 'people')}, not listed in {args.source}:")
        for person in people:
            print_warning(f"  {person}")
        if not args.dry_run:
            require_confirmation(args, f"Erase {format_count(len(people), 'person', 'people')} after the import?")
    return people


def _upload_entries(
    client: Client, entries: list[Entry], args: argparse.Namespace
) -> tuple[list[Outcome], list[Duplicate]]:
    from mien.importer.checkpoint import Checkpoint
    from mien.importer.duplicates import DuplicateTracker
    from mien.importer.uploader import EnrollmentOptions, enroll_entries
    from mien.settings import load_settings

    checkpoint = Checkpoint(client, load_settings().data_dir / "imports", args.source)
    client.retries = _UPLOAD_RETRIES
    options = EnrollmentOptions(args.pick, args.cropped, args.force)
    outcomes, tracker = [], DuplicateTracker()
    try:
        with checkpoint, open_progress_bar() as update_progress:
            for outcome in enroll_entries(client, entries, checkpoint, tracker, options, args.jobs):
                outcomes.append(outcome)
                update_progress(
                    f"{len(outcomes):,} of {format_count(len(entries), 'file')}", len(outcomes) / len(entries)
                )
    except KeyboardInterrupt, Unavailable:
        print_warning(f"Stopped after {format_count(len(outcomes), 'file')}. Run the same command again to resume.")
        raise
    return sorted(outcomes, key=lambda outcome: outcome.file), tracker.list_duplicates()


def _report_outcomes(
    outcomes: list[Outcome],
    duplicates: list[Duplicate],
    erased_people: list[str],
    report_path: Path,
    args: argparse.Namespace,
) -> int:
    from mien.datasets.csv_writer import write_csv
    from mien.importer.entries import Outcome

    totals = Counter({"enrolled": 0, "already_enrolled": 0, "refused": 0, "skipped": 0})
    totals.update(outcome.state for outcome in outcomes)
    failures = [outcome for outcome in outcomes if outcome.code]
    person_count = len({outcome.person for outcome in outcomes if not outcome.code})
    if args.json:
        files = [{name: escape_text(text) for name, text in outcome._asdict().items()} for outcome in failures]
        pairs = [{name: escape_text(text) for name, text in each._asdict().items()} for each in duplicates]
        print_json({**totals, "people": person_count, "left_out": files, "duplicates": pairs, "erased": erased_people})
    else:
        print_line(
            f"{format_count(person_count, 'person', 'people')}: {format_count(totals['enrolled'], 'image')} enrolled, "
            f"{totals['already_enrolled']:,} already enrolled, {totals['refused']:,} refused, "
            f"{format_count(totals['skipped'], 'other file')} skipped."
        )
        if args.sync:
            print_line(f"{format_count(len(erased_people), 'person', 'people')} erased.")
        for outcome in [failure for failure in failures if failure.state == "refused"][:_MAX_PRINTED_ERRORS]:
            print_warning(f"{outcome.file}: {outcome.reason}")
    _warn_about_duplicates(duplicates)
    if failures or args.report:
        write_csv(report_path, Outcome._fields, ([escape_text(text) for text in outcome] for outcome in failures))
        print_warning(f"Refused and skipped files are listed in {report_path}, with reasons.")
    return int(totals["refused"] > 0)


def _warn_about_duplicates(duplicates: list[Duplicate]) -> None:
    if not duplicates:
        return
    print_warning(f"Warning: {format_count(len(duplicates), 'pair')} of ids may have the same face.")
    for file, person, other_person, evidence in duplicates[:_MAX_PRINTED_DUPLICATES]:
        relation = "the same image is enrolled as" if evidence == "same_file" else "the face also matches"
        print_warning(f"{file}: enrolled as {person}, and {relation} {other_person}.")
    if len(duplicates) > _MAX_PRINTED_DUPLICATES:
        print_warning(f"{len(duplicates) - _MAX_PRINTED_DUPLICATES:,} more are listed by --json.")
    print_warning("Review them with `mien people duplicates`, then merge the ids or erase the wrong face.")


def _print_dry_run(entries: list[Entry], args: argparse.Namespace) -> None:
    rows = [
        (escape_text(entry.file), escape_text(entry.person), entry.metadata, entry.error and entry.error.reason)
        for entry in entries
    ]
    if args.json:
        print_json([dict(zip(("file", "person", "metadata", "problem"), row, strict=True)) for row in rows])
    else:
        print_table(("File", "Person", "Metadata", "Problem"), ([cell or None for cell in row] for row in rows))


def _warn_about_numbered_files(entries: list[Entry], args: argparse.Namespace) -> None:
    """`ann_1` and `ann_2` may be one person or two. They are imported as two, with a warning."""
    file_stem_ids = {entry.person for entry in entries if entry.person == Path(entry.file).stem}
    stems = Counter(
        stem for stem, _, number in (name.rpartition("_") for name in file_stem_ids) if stem and number.isdecimal()
    )
    if args.by is None and (stem := next((stem for stem, file_count in sorted(stems.items()) if file_count > 1), None)):
        print_warning(
            f"Each file named {stem}_NUMBER is imported as a separate person. "
            f"If they all show {stem}, use --by numbered-file."
        )
