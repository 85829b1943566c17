"""The available engines, by name."""

from typing import Any

from mien.engines.base import Engine
from mien.engines.lbp1d import Lbp1d
from mien.engines.mslbp.engine import Mslbp
from mien.engines.mslbp_paper import MslbpPaper
from mien.engines.neural.presets import create_neural_engine
from mien.settings import Settings

DEFAULT_ENGINE = "mslbp"


def create_engines(settings: Settings) -> dict[str, Engine[Any]]:
    engines: list[Engine[Any]] = [
        Mslbp(),
        MslbpPaper(),
        Lbp1d(),
        create_neural_engine(settings.neural_model, settings.model_dir),
    ]
    return {engine.name: engine for engine in engines}
