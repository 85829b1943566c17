"""Planning the import of a ZIP archive that the caller holds, by the rules of `mien import`."""

from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mien.datasets.csv_reader import parse_tables
from mien.import_plan import entries
from mien.import_plan.columns import RosterOptions
from mien.import_plan.files import index_archive_members, plan_files
from mien.import_plan.roster import plan_roster
from mien.schemas.imports import ImportEntry, ImportPlan

_MAX_EXPANDED_BYTES = 16 * 2**20  # Parsing shares the interpreter with searches, so it is limited to a few seconds.
_ROSTER_PATH = Path("The roster")


class Roster(NamedTuple):
    data: bytes
    encoding: str | None
    options: RosterOptions


def plan_import(names: Sequence[str], archive_name: str, label_by: str | None, roster: Roster | None) -> ImportPlan:
    members, archive_stem = index_archive_members(names), PurePosixPath(archive_name).stem
    if roster is None:
        plan = entries.ImportPlan(plan_files(list(members), label_by, archive_stem))
    else:
        tables = parse_tables(_ROSTER_PATH, roster.data, roster.encoding, _MAX_EXPANDED_BYTES)
        plan = plan_roster(tables, roster.options, list(members), label_by, archive_stem)
    planned_entries = [
        ImportEntry(
            file=members.get(PurePosixPath(file), file),
            person=person,
            metadata=dict(metadata),
            code=error and error.code,
            detail=error and error.reason,
            is_skipped=error is not None and error.is_skip,
        )
        for file, person, metadata, error in plan.entries
    ]
    return ImportPlan(entries=planned_entries, columns=list(plan.columns), metadata_columns=list(plan.metadata_columns))
