"""Locates a roster's header, and selects its image and metadata columns."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from mien.datasets.csv_reader import Header, Table, normalize_column_name
from mien.errors import InvalidRequest
from mien.import_plan.id_column import is_possible_id_column

_DEFAULT_IMAGE_COLUMNS = (
    *("image", "path", "photo", "file", "filename"),
    *("file_name", "image_path", "photo_path", "file_path"),
)
_IMAGE_COLUMN_PATTERN = re.compile(r"(photo|photograph|image|picture|portrait)(_?(file|file_?name|name|path))?")
_MAX_QUOTED_COLUMN_COUNT = 200


class RosterOptions(NamedTuple):
    """The options of `mien import` with these names."""

    id_column: str | None = None
    image_column: str | None = None
    metadata_columns: Sequence[str] | None = None  # None for every other column.
    sheet: str | None = None


def locate_header(tables: Sequence[Table], options: RosterOptions, *, needs_image_column: bool) -> tuple[Table, Header]:
    """Return the roster's sheet and its header."""
    selected = [table for table in tables if table.sheet is None or options.sheet in (None, table.sheet)]
    if not selected:
        titles = ", ".join(str(table.sheet) for table in tables)
        raise InvalidRequest(f"--sheet is {options.sheet!r}, but the visible sheets are: {titles}.")
    id_column, image_column = (name and normalize_column_name(name) for name in options[:2])

    def score_header(header: Header) -> int:
        """A title line may contain a column's name too, but it seldom has several cells."""
        columns = set(filter(None, header.columns))
        has_id = id_column in columns if id_column else any(map(is_possible_id_column, columns))
        has_image = image_column in columns if image_column else bool(_list_image_columns(header))
        if len(columns) < 2:
            return int(has_id and not needs_image_column)
        return 1 + has_id + has_image * (2 if needs_image_column else has_id)

    located = [
        (table, max(headers, key=score_header))  # Of equal scores, the first.
        for table in selected
        if (headers := [header for header in table.iterate_header_candidates() if any(header.columns)])
    ]
    if not located:
        raise InvalidRequest(f"{selected[0].path} is empty. It needs a header, such as: person, image.")
    rosters = [(table, header) for table, header in located if score_header(header) > 1] or located
    if len(rosters) > 1:
        titles = ", ".join(str(table.sheet) for table, _ in rosters)
        raise InvalidRequest(f"{selected[0].path} has several possible rosters. Choose one with --sheet: {titles}.")
    return rosters[0]


def select_image_column(table: Table, header: Header, options: RosterOptions, *, is_required: bool) -> str | None:
    if options.image_column is not None:
        return resolve_column(table, header, "--image-column", options.image_column)
    if len(columns := _list_image_columns(header)) > 1:
        raise build_column_error(table, header, f"Choose the image paths with --image-column: {', '.join(columns)}.")
    if not columns and is_required:
        raise build_column_error(
            table,
            header,
            "None is known to hold image paths. Name it with --image-column, or, if the files are named for the ids, "
            "their directory with --images. If this is a row of data, add a header.",
        )
    return columns[0] if columns else None


def resolve_column(table: Table, header: Header, option: str, name: str) -> str:
    if not (column := normalize_column_name(name)) or column not in header.columns:
        raise build_column_error(table, header, f"{option} names {name!r}, which is not one of them.")
    return column


def build_column_error(table: Table, header: Header, advice: str) -> InvalidRequest:
    titles = list(filter(None, header.titles))[:_MAX_QUOTED_COLUMN_COUNT]
    quoted_titles = ", ".join(titles)
    return InvalidRequest(
        f"{table.path} has the columns {quoted_titles} (line {header.line}). {advice}", columns=titles
    )


def _list_image_columns(header: Header) -> list[str]:
    default = next((column for column in _DEFAULT_IMAGE_COLUMNS if column in header.columns), None)
    return [default] if default else list(filter(_IMAGE_COLUMN_PATTERN.fullmatch, header.columns))
