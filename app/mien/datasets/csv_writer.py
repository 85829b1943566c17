"""Writes CSV files for spreadsheets, escaped against formula injection."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path

from mien.datasets.private_files import open_private_file

# A cell can also begin after a semicolon: spreadsheets with that delimiter split there, regardless of quoting.
_FORMULA_START_PATTERN = re.compile(r'(^|;)(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])')


def write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    """Each cell must be printable text."""
    with open_private_file(path, "utf-8-sig") as file:  # Excel needs the byte-order mark to detect UTF-8.
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows([_FORMULA_START_PATTERN.sub(r"\1'", cell) for cell in row] for row in rows)
