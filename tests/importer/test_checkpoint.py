import hashlib
import json
from datetime import UTC, datetime
from types import SimpleNamespace

from mien.importer.checkpoint import Checkpoint, compute_fingerprint
from mien.importer.entries import Entry


def compute_hash(*values):
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]


def test_checkpoint_reads_released_format_and_drops_erased_faces(tmp_path):
    created_at = datetime(2026, 1, 1, tzinfo=UTC)
    client = SimpleNamespace(
        url="http://127.0.0.1:8000",
        collection="default",
        get_collection=lambda: SimpleNamespace(created_at=created_at),
        faces=lambda: [SimpleNamespace(face_id=1, person="a")],
    )
    image_hash = hashlib.sha256(b"image").hexdigest()
    path = tmp_path / compute_hash(client.url, "default", created_at.isoformat(), str(tmp_path.resolve()))
    lines = [
        f"{compute_hash(person, {}, image_hash)} {compute_hash(face_id, person)}\n"
        for face_id, person in ((1, "a"), (2, "b"))
    ]
    path.write_text("".join(lines))
    fingerprints = [compute_fingerprint(Entry("1.jpg", person, bytes), b"image") for person in "ab"]

    with Checkpoint(client, tmp_path, tmp_path) as checkpoint:
        assert [fingerprint in checkpoint for fingerprint in fingerprints] == [True, False]
        checkpoint.record_enrollment(fingerprints[1], 2, "b")
        assert path.read_text() == "".join([*lines, lines[1]])
    assert not path.exists()
