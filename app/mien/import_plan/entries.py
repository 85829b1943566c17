"""The result of planning an import."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from mien.schemas.fields import normalize_person_id


class EntryError(NamedTuple):
    """Why a file or a row is not uploaded."""

    code: str
    reason: str

    @property
    def is_skip(self) -> bool:
        """Whether the entry was never meant for enrollment, so that leaving it out is no failure."""
        return self.code in ("not_a_photo", "not_in_roster", "not_a_person")


NOT_AN_IMAGE = EntryError("not_a_photo", "The file does not have an image extension, such as .jpg or .png.")
NOT_IN_ROSTER = EntryError("not_in_roster", "No row of the roster names this file or its id.")


class PlannedEntry(NamedTuple):
    file: str  # A path in the source. For a roster's row that has no image, the roster's name and line.
    person: str = ""
    metadata: Mapping[str, Any] = {}
    error: EntryError | None = None


class ImportPlan(NamedTuple):
    entries: list[PlannedEntry]
    columns: tuple[str, ...] = ()  # Of the roster.
    metadata_columns: tuple[str, ...] = ()


def build_person_error(reason: str) -> EntryError:
    """Return the error for an entry without a usable person id."""
    return EntryError("no_person", reason)


def normalize_entry_id(entry: PlannedEntry) -> PlannedEntry:
    if entry.error and (entry.error.is_skip or entry.error.code == "no_person"):
        return entry
    try:
        # Names pasted from a web page can contain no-break spaces, which look like ordinary spaces.
        return entry._replace(person=normalize_person_id(entry.person.replace("\xa0", " ").strip()))
    except ValueError as error:
        return entry._replace(error=build_person_error(f"The person id is invalid: {error}."))


def compute_id_key(person: str) -> str:
    """Return what is left of an id after a spreadsheet has made it a number, or a file system has changed its case."""
    integer, _, fraction = person.partition(".")
    return integer.lstrip("0") or "0" if integer.isdecimal() and not fraction.strip("0") else person.casefold()
