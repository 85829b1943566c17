"""Uploads the entries of an import in concurrent batches."""

import threading
from collections.abc import Iterable, Iterator
from queue import SimpleQueue
from typing import NamedTuple

from mien.client import Client, NewFace
from mien.errors import FaceMismatch, ImageTooLarge, MienError
from mien.importer.checkpoint import Checkpoint, compute_fingerprint
from mien.importer.duplicates import DuplicateTracker
from mien.importer.entries import Entry, Outcome
from mien.importer.errors import PER_IMAGE_ERRORS, describe_error
from mien.schemas import Enrolment, Pick

type _Result = tuple[Entry, Outcome]

_MAX_BATCH_SIZE = 16
_MAX_BATCH_BYTES = 4 * 2**20


class EnrollmentOptions(NamedTuple):
    """The keyword arguments of `Client.enroll_many`."""

    pick: Pick | None
    cropped: bool
    force: bool


class _LoadedEntry(NamedTuple):
    entry: Entry
    image: bytes
    fingerprint: str


def enroll_entries(
    client: Client,
    entries: list[Entry],
    checkpoint: Checkpoint,
    duplicates: DuplicateTracker,
    options: EnrollmentOptions,
    thread_count: int,
) -> Iterator[Outcome]:
    """Yield each entry's outcome in completion order. An error that is not specific to one image is raised."""
    # A mismatch is retried if its person gains a face, which it may match. Otherwise a repeated import would add it.
    while entries:
        mismatches: dict[str, list[tuple[Entry, Outcome]]] = {}
        retried_people = set()
        for entry, outcome in _upload_concurrently(client, entries, checkpoint, duplicates, options, thread_count):
            if outcome.code == FaceMismatch.code:
                mismatches.setdefault(entry.person, []).append((entry, outcome))
                continue
            if outcome.state == "enrolled" and entry.person in mismatches:
                retried_people.add(entry.person)
            yield outcome
        entries = [entry for person in sorted(retried_people) for entry, _ in mismatches.pop(person)]
        yield from (outcome for refusals in mismatches.values() for _, outcome in refusals)


def _upload_concurrently(
    client: Client,
    entries: list[Entry],
    checkpoint: Checkpoint,
    duplicates: DuplicateTracker,
    options: EnrollmentOptions,
    thread_count: int,
) -> Iterator[_Result]:
    # One thread uploads a person's entries in order, so that their first face and metadata are deterministic.
    entries_by_person: dict[str, list[Entry]] = {}
    for entry in entries:
        entries_by_person.setdefault(entry.person, []).append(entry)
    pending_groups = iter(sorted(entries_by_person.values(), key=len, reverse=True))
    results: SimpleQueue[_Result | Exception] = SimpleQueue()
    stop_event = threading.Event()

    def run_worker() -> None:
        try:
            pending_entries = (entry for group in pending_groups for entry in group)
            for item in _generate_batches(pending_entries, checkpoint, duplicates):
                if stop_event.is_set():
                    return
                if isinstance(item, tuple):
                    results.put(item)
                    continue
                for result in _upload_batch(client, item, checkpoint, duplicates, options):
                    results.put(result)
        except Exception as error:
            results.put(error)

    for _ in range(thread_count):
        threading.Thread(target=run_worker, daemon=True).start()  # Ctrl-C must not wait for a retry to end.
    try:
        for _ in entries:
            if isinstance(result := results.get(), Exception):
                raise result
            yield result
    finally:
        stop_event.set()


def _generate_batches(
    entries: Iterable[Entry], checkpoint: Checkpoint, duplicates: DuplicateTracker
) -> Iterator[list[_LoadedEntry] | _Result]:
    """Yield batches to upload, and the outcome of each entry that needs no upload."""
    batch: list[_LoadedEntry] = []
    for entry in entries:
        if isinstance(loaded := _load_entry(entry, checkpoint, duplicates), Outcome):
            yield entry, loaded
            continue
        total_bytes = sum(len(item.image) for item in (*batch, loaded))
        if batch and (len(batch) == _MAX_BATCH_SIZE or total_bytes > _MAX_BATCH_BYTES):
            yield batch
            batch = []
        batch.append(loaded)
    if batch:
        yield batch


def _load_entry(entry: Entry, checkpoint: Checkpoint, duplicates: DuplicateTracker) -> _LoadedEntry | Outcome:
    if entry.error:
        return Outcome(entry.file, entry.person, "skipped" if entry.error.is_skip else "refused", *entry.error)
    try:
        image = entry.read_image()
    except PER_IMAGE_ERRORS as error:
        return Outcome(entry.file, entry.person, "refused", *describe_error(error))
    if (fingerprint := compute_fingerprint(entry, image)) in checkpoint:
        duplicates.record_enrollment(entry, image)
        return Outcome(entry.file, entry.person, "already_enrolled")
    return _LoadedEntry(entry, image, fingerprint)


def _upload_batch(
    client: Client,
    batch: list[_LoadedEntry],
    checkpoint: Checkpoint,
    duplicates: DuplicateTracker,
    options: EnrollmentOptions,
) -> Iterator[_Result]:
    faces = [NewFace(entry.person, image, entry.metadata) for entry, image, _ in batch]
    results: list[Enrolment | MienError]
    try:
        results = client.enroll_many(faces, **options._asdict())
    except ImageTooLarge as error:
        if len(batch) > 1:  # A proxy's body size limit may be lower than the service's.
            for item in batch:
                yield from _upload_batch(client, [item], checkpoint, duplicates, options)
            return
        results = [error]
    for (entry, image, fingerprint), result in zip(batch, results, strict=True):
        if isinstance(result, MienError):
            yield entry, Outcome(entry.file, entry.person, "refused", *describe_error(result))
        else:
            checkpoint.record_enrollment(fingerprint, result.face_id, result.person)
            duplicates.record_enrollment(entry, image, result.also_matches.person if result.also_matches else None)
            yield entry, Outcome(entry.file, entry.person, "enrolled" if result.created else "already_enrolled")
