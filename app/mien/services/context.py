"""The caller of a use case that takes an image."""

from collections.abc import Callable
from typing import NamedTuple

from mien.schemas import Key


class RequestContext(NamedTuple):
    key: Key
    collection_name: str
    on_collection_load: Callable[[], None]  # Called if the request has to wait for its collection to load.
