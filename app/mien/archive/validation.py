"""Checking that an archive's models and templates are usable, before a restore stores them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import ValidationError

from mien.archive.records import FaceLine, ModelLine
from mien.engines.base import Engine, Model
from mien.engines.serialization import deserialize_model
from mien.engines.validation import REPAIR_ADVICE
from mien.errors import DamagedArchive, ModelUnavailable, format_validation_errors
from mien.gallery.model_cache import translate_model_errors
from mien.imaging.crop import Crop
from mien.matching.calibration import NonMatedDistribution
from mien.matching.distance import compute_distances

_MAX_TEMPLATE_DRIFT = 0.25  # Another CPU or JPEG decoder may round differently. An unrelated template is at about 1.
_MIN_VARYING_TEMPLATE_BYTES = 64  # A shorter template may consist of one byte value by chance.
_REFERENCE_FPIR = 0.01
# Engines with a starter model normalize their templates, so that no two are more than sqrt(2) apart. The others
# scale distances by their training sample, and later faces may be many times farther apart.
_MAX_NORMALIZED_THRESHOLD = math.sqrt(2)
_MAX_UNNORMALIZED_THRESHOLD = 1000


def build_archive_error(reason: str) -> DamagedArchive:
    return DamagedArchive(f"The archive cannot be restored. {reason} Nothing was changed.")


def validate_model(line: ModelLine, engine: Engine[Any]) -> None:
    """Check an active or inactive model. A network's file is not opened: only the active model needs it."""
    try:
        engine.parameter_type.model_validate(line.parameters)
        file_engine, arrays = deserialize_model(line.file)
        if file_engine != line.engine:
            reason = f"Model {line.id}: array 'engine' is {file_engine[:40]!r}, expected {line.engine!r}."
            raise build_archive_error(reason)
        engine.validate_arrays(arrays)
    except ValidationError as error:
        reason = f"Model {line.id} has invalid parameters. {format_validation_errors(error.errors())}"
        raise build_archive_error(reason) from None
    except ModelUnavailable as error:
        raise build_archive_error(f"Model {line.id}: {error.detail.removesuffix(REPAIR_ADVICE)}") from None
    max_threshold = _MAX_NORMALIZED_THRESHOLD if engine.starter_prior else _MAX_UNNORMALIZED_THRESHOLD
    prior = NonMatedDistribution.from_dict(line.prior.model_dump())
    if not 0 < (threshold := prior.to_distance(prior.compute_quantile(_REFERENCE_FPIR))) < max_threshold:
        raise build_archive_error(
            f"Model {line.id}: its prior gives a threshold of {threshold:g} at an FPIR of {_REFERENCE_FPIR}, "
            f"expected more than 0 and less than {max_threshold:g}."
        )


def validate_faces(lines: Sequence[FaceLine], model: Model, sample_size: int) -> None:
    """Check every crop and template, and that the first `sample_size` templates are what `model` gives their crops."""
    for index, face in enumerate(lines):
        crop, template = Crop.from_jpeg(face.jpeg), face.code
        if len(template) != model.template_size:
            reason = f"Face {face.id}: its template has {len(template)} bytes, expected {model.template_size}."
            raise build_archive_error(reason)
        if len(template) >= _MIN_VARYING_TEMPLATE_BYTES and template.count(template[0]) == len(template):
            raise build_archive_error(f"Face {face.id}: every byte of its template is {template[0]}.")
        if index < sample_size:
            with translate_model_errors():
                expected = model.encode([crop])
            raw_distance = compute_distances(model.metric, expected, np.frombuffer(template, np.uint8)[None]).item()
            if (distance := raw_distance * model.distance_scale) > _MAX_TEMPLATE_DRIFT:
                raise build_archive_error(
                    f"Face {face.id}: its template is at distance {distance:.2f} from the active model's template "
                    f"of its crop, expected at most {_MAX_TEMPLATE_DRIFT}."
                )
