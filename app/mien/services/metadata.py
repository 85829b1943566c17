"""Reading and patching a person's metadata."""

from typing import Any

from mien.store import people
from mien.store.database import Database
from mien.store.records import CollectionRecord, JsonObject


def read_public_metadata(database: Database, collection: CollectionRecord, name: str | None) -> JsonObject | None:
    """Return the `public_metadata_keys` that the matched person has, or None if there is no match."""
    if name is None:
        return None
    if not collection.public_metadata_keys:
        return {}
    with database.open_reader() as connection:
        person = people.find_person(connection, collection.id, name)
    metadata = person.metadata if person else {}
    return {key: metadata[key] for key in collection.public_metadata_keys if key in metadata}


def apply_merge_patch(target: Any, patch: Any) -> Any:
    """Return `target` with a JSON Merge Patch (RFC 7396) applied: objects merge, and null removes a key."""
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = apply_merge_patch(result.get(key), value)
    return result
