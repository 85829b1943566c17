"""Reads the attributes by which an evaluation groups people, such as sex or site."""

from collections.abc import Collection
from pathlib import Path

from mien.datasets.csv_reader import Row, read_rows
from mien.errors import InvalidRequest
from mien.evaluation.dataset import compute_id_key, normalize_text

type Attributes = dict[str, dict[str, str]]  # By attribute name, the value of each person who has one.

_PERSON_COLUMN = "person"


def load_attributes(path: Path, people: Collection[str]) -> Attributes:
    """Read a CSV file of `person` and attribute columns. Rows for others than `people` are ignored."""
    rows = _select_rows(read_rows(path, [_PERSON_COLUMN]), people)
    if not rows:
        raise InvalidRequest(f"No person in {path} is in the dataset. Use the same ids in its `person` column.")
    attributes: Attributes = {column: {} for column in rows[0][1].cells if column != _PERSON_COLUMN}
    for column, values in attributes.items():
        spellings: dict[str, str] = {}  # Values that differ only in case are one group, under the first spelling.
        for person, row in rows:
            if text := normalize_text(row.cells[column]):
                value = spellings.setdefault(text.casefold(), text)
                if values.setdefault(person, value) != value:
                    raise row.build_error(f"{column} of {person!r} is {text!r}, and {values[person]!r} further up.")
    if not any(attributes.values()):
        raise InvalidRequest(f"{path} has no attribute to group by. Add a column beside `person`, such as `site`.")
    return {column: values for column, values in attributes.items() if values}


def _select_rows(rows: list[Row], people: Collection[str]) -> list[tuple[str, Row]]:
    """Return the rows of `people`, each with its normalized id."""
    labeled_rows = [(normalize_text(row.cells[_PERSON_COLUMN]), row) for row in rows]
    unlisted_ids = {compute_id_key(person): person for person in set(people) - {person for person, _ in labeled_rows}}
    for person, row in labeled_rows:
        # A spreadsheet drops leading zeros, which would leave those people without a group.
        if person not in people and (dataset_id := unlisted_ids.get(compute_id_key(person))):
            raise row.build_error(f"the person {person!r} is {dataset_id!r} in the dataset. Use the same id in both.")
    return [(person, row) for person, row in labeled_rows if person in people]
