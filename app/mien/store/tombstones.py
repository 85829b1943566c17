"""What remains of an erased person, so that a restore can skip them: two numbers, and nothing that describes them.

A person's token is a hash of their internal id and the time when they were added. Archives preserve both, and together
they differ between people even where a restored collection has reused an id.

Each erasure gets a random token, which later archives carry. A restore skips a person whose erasure token differs
from the archive's, so someone who was erased, restored on purpose and exported again is not skipped.
"""

import hashlib
import secrets
from collections.abc import Sequence
from typing import Protocol

from sqlalchemy import Connection, select, update
from sqlalchemy.dialects import postgresql, sqlite

from mien.store.tables import tombstones

_TOKEN_BITS = 53  # Exact in any JSON parser.


class Identity(Protocol):
    @property
    def id(self) -> int: ...
    @property
    def created_at(self) -> float: ...


def record_erasure(connection: Connection, person: Identity) -> None:
    """Mark the person as erased, with everyone who was merged into them."""
    erasure_token = secrets.randbits(_TOKEN_BITS)
    _update_with_merged(connection, person, erasure_token=erasure_token, merged_into=None)


def record_merge(connection: Connection, source: Identity, target: Identity) -> None:
    """An older archive has the faces under `source`, so the erasure of `target` must mark `source` too."""
    _update_with_merged(connection, source, merged_into=_compute_person_token(target))


def get_erasure_tokens(connection: Connection, people: Sequence[Identity]) -> dict[int, int]:
    """Return the token of the latest erasure, by id, for those of `people` who have ever been erased."""
    ids_by_token = {_compute_person_token(person): person.id for person in people}
    statement = select(tombstones.c.person_token, tombstones.c.erasure_token).where(
        tombstones.c.person_token.in_(ids_by_token), tombstones.c.erasure_token.is_not(None)
    )
    return {ids_by_token[person_token]: erasure_token for person_token, erasure_token in connection.execute(statement)}


def _update_with_merged(connection: Connection, person: Identity, **values: int | None) -> None:
    person_token = _compute_person_token(person)
    statement = (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(tombstones)
    statement = statement.values(person_token=person_token, **values)
    connection.execute(statement.on_conflict_do_update(index_elements=[tombstones.c.person_token], set_=values))
    connection.execute(update(tombstones).where(tombstones.c.merged_into == person_token).values(values))


def _compute_person_token(person: Identity) -> int:
    """The value is stored, so it must never change."""
    digest = hashlib.blake2b(f"{person.id} {float(person.created_at)!r}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
