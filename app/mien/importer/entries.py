"""The files to import and their outcomes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from mien.import_plan.entries import EntryError


@dataclass(frozen=True)
class Entry:
    file: str  # The path as it appears in the source.
    person: str
    read_image: Callable[[], bytes]
    metadata: dict[str, Any] = field(default_factory=dict)
    error: EntryError | None = None


class Outcome(NamedTuple):
    """The result for one file. The field names are public: the report's CSV header and keys of `--json`."""

    file: str
    person: str
    state: Literal["enrolled", "already_enrolled", "refused", "skipped"]
    code: str = ""
    reason: str = ""
