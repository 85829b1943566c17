"""Selects a roster's column of person ids. A wrong choice merges people, so an ambiguous header is rejected."""

import re
import unicodedata
from collections.abc import Sequence

from mien.datasets.csv_reader import Row

DEFAULT_ID_COLUMNS = ("person", "person_id", "id", "subject", "name")

# These match normalized column names: lower case, with `_` between words and without a leading or trailing `#`.
_ID_WORD = r"(id|identifier|no|nr|num|number|code|key|ref|reference)"
_PERSON_WORD = (
    r"(person|personnel|subject|employee|emp|staff|worker|payroll|badge|card|member|membership|student|pupil"
    r"|user|customer|client|visitor|guest|patient|resident|participant)"
)
_PERSON_ID_PATTERN = re.compile(rf"{_PERSON_WORD}(_?{_ID_WORD})?\.?|{_ID_WORD}_{_PERSON_WORD}")
_ANY_ID_PATTERN = re.compile(
    rf"(.*[\W_])?({_ID_WORD}|[egpsu]id|[gu]uid|upn|ssn|e_?mail|login|user_?name|account|passport)([\W_].*)?|.*number"
)
_PHOTO_ATTRIBUTE_PATTERN = re.compile(rf"(image|img|photo|picture|file|face|frame)_?{_ID_WORD}\.?")


def is_possible_id_column(column: str) -> bool:
    """Return whether the name of `column` suggests that it could identify a person."""
    if _PHOTO_ATTRIBUTE_PATTERN.fullmatch(column):
        return False
    return column == "name" or bool(_PERSON_ID_PATTERN.fullmatch(column) or _ANY_ID_PATTERN.fullmatch(column))


def select_id_column(columns: Sequence[str], rows: Sequence[Row]) -> str:
    """Return the one of `columns` that holds the ids, or raise ValueError with the candidates."""
    default = next((column for column in DEFAULT_ID_COLUMNS if column in columns), None)
    if default is None:
        candidates = [column for column in columns if is_possible_id_column(column)] or list(columns)
        problem = "None is named " + ", ".join(DEFAULT_ID_COLUMNS)
    else:
        candidates = [column for column in columns if column == default or _is_alternative(column, default, rows)]
        if candidates == [default]:
            return default
        problem = "More than one could hold the person id"
    raise ValueError(f"{problem}. Choose one with --id-column: {', '.join(candidates)}.")


def _is_alternative(column: str, default: str, rows: Sequence[Row]) -> bool:
    """Return whether `column` could be the id instead of `default`. A generic `default` needs less evidence."""
    if _PHOTO_ATTRIBUTE_PATTERN.fullmatch(column) or not any(row.cells[column] for row in rows):
        return False
    if default == "name":
        return is_possible_id_column(column) or _is_finer_partition(column, default, rows)
    if column in ("person_id", "id", "subject"):
        return True
    if default in ("id", "subject") and _PERSON_ID_PATTERN.fullmatch(column):
        return True
    return is_possible_id_column(column) and _is_finer_partition(column, default, rows)


def _is_finer_partition(column: str, default: str, rows: Sequence[Row]) -> bool:
    """Return whether `column` splits a person under `default` into several, and joins no two of them."""
    # Spellings that differ only in a no-break space or in composed accents are imported as one id.
    pairs = {
        (row.cells[column], unicodedata.normalize("NFKC", row.cells[default])) for row in rows if row.cells[column]
    }
    return len({value for value, _ in pairs}) == len(pairs) > len({person for _, person in pairs})
