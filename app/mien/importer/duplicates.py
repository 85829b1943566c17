"""Finds the pairs of ids under which an import has enrolled one face."""

import hashlib
import threading
from typing import Literal, NamedTuple

from mien.importer.entries import Entry


class Duplicate(NamedTuple):
    """`file`, enrolled as `person`, also shows `other_person`. The field names are public: keys of `--json`."""

    file: str
    person: str
    other_person: str
    evidence: Literal["same_file", "face_match"]


class DuplicateTracker:
    """Collects duplicates from the upload threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._files_by_digest: dict[bytes, list[tuple[str, str]]] = {}  # Each item is (person, file).
        self._matches: list[Duplicate] = []

    def record_enrollment(self, entry: Entry, image: bytes, matched_person: str | None = None) -> None:
        """`matched_person` is the service's `also_matches`."""
        digest = hashlib.sha256(image).digest()
        with self._lock:
            self._files_by_digest.setdefault(digest, []).append((entry.person, entry.file))
            if matched_person is not None:
                self._matches.append(Duplicate(entry.file, entry.person, matched_person, "face_match"))

    def list_duplicates(self) -> list[Duplicate]:
        """Return one item for each pair of ids, with identical files first."""
        identical = [
            Duplicate(file, person, first_person, "same_file")
            for (first_person, _), *copies in map(sorted, self._files_by_digest.values())
            for person, file in copies
            if person != first_person
        ]
        duplicates_by_pair: dict[frozenset[str], Duplicate] = {}
        for duplicate in (*sorted(identical), *sorted(self._matches)):
            duplicates_by_pair.setdefault(frozenset((duplicate.person, duplicate.other_person)), duplicate)
        return list(duplicates_by_pair.values())
