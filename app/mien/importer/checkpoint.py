"""Records what an unfinished import has enrolled, so that a resumed import does not upload it again.

This is only an optimization: enrollment is idempotent. Each line of the file holds two hashes, and no person id.
"""

import hashlib
import json
from pathlib import Path
from typing import Self

from mien.client import Client
from mien.importer.entries import Entry

_HASH_HEX_LENGTH = 32


class Checkpoint:
    """A set of entry fingerprints. As a context manager, it deletes its file unless the block raises."""

    def __init__(self, client: Client, directory: Path, source: Path) -> None:
        created_at = client.get_collection().created_at.isoformat()
        self._path = directory / _compute_hash([client.url, client.collection, created_at, str(source.resolve())])
        self._fingerprints: set[str] = set()
        if self._path.exists():
            # A line is valid only while the service still has that face for that person.
            face_hashes = {_compute_hash([face.face_id, face.person]) for face in client.faces()}
            lines = (line.partition(" ") for line in self._path.read_text(errors="replace").splitlines())
            self._fingerprints = {fingerprint for fingerprint, _, face_hash in lines if face_hash in face_hashes}

    def __enter__(self) -> Self:
        self._path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        self._file = self._path.open("ab", buffering=0)  # One write per line, so threads can share the file.
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._file.close()
        if error_type is None:
            self._path.unlink(missing_ok=True)

    def __contains__(self, fingerprint: str) -> bool:
        return fingerprint in self._fingerprints

    def record_enrollment(self, fingerprint: str, face_id: int, person: str) -> None:
        self._file.write(f"{fingerprint} {_compute_hash([face_id, person])}\n".encode())


def compute_fingerprint(entry: Entry, image: bytes) -> str:
    return _compute_hash([entry.person, entry.metadata, hashlib.sha256(image).hexdigest()])


def _compute_hash(values: list[object]) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:_HASH_HEX_LENGTH]
