"""Loading stored models."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from mien.engines.base import Engine, Model
from mien.engines.serialization import deserialize_model
from mien.errors import ModelMissing, ModelUnavailable
from mien.store import models
from mien.store.database import Database

type Engines = Mapping[str, Engine[Any]]

_MAX_CACHED_MODELS = 8


class ModelCache:
    """Models are immutable, so collections whose model files have the same digest share one in memory."""

    def __init__(self, database: Database, engines: Engines) -> None:
        self._database = database
        self._engines = engines
        self.get_model = lru_cache(_MAX_CACHED_MODELS)(self._read_model)

    def load_model(self, model_file: bytes) -> Model:
        engine_name, arrays = deserialize_model(model_file)
        if engine_name not in self._engines:
            raise ModelUnavailable(f"This release has no engine '{engine_name}'. Upgrade Mien.")
        return self._engines[engine_name].load_model(arrays)

    def _read_model(self, digest: str) -> Model:
        with self._database.open_reader() as connection:
            model_file = models.get_model_file(connection, digest)
        return self.load_model(model_file)


@contextmanager
def translate_model_errors() -> Iterator[None]:
    """Report a failure to load a model that the caller chose as an invalid request (422), not an outage (503)."""
    try:
        yield
    except ModelUnavailable as error:
        raise ModelMissing(error.detail) from None
