"""Checks on a stored model, which may come from an archive. The kernels that read its arrays check no bounds."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from mien.errors import ModelUnavailable, format_validation_errors
from mien.imaging.crop import SIZE, Crop

type Arrays = Mapping[str, NDArray[Any]]

REPAIR_ADVICE = " Retrain, or activate another model."


def build_model_error(reason: str) -> ModelUnavailable:
    """`reason` names the array, its value and the expected value."""
    return ModelUnavailable(f"The model is damaged: {reason}.{REPAIR_ADVICE}")


def read_array(
    arrays: Arrays,
    name: str,
    dtype: type[np.generic],
    shape: tuple[int | range, ...],
    minimum: float = -np.inf,
    maximum: float = np.inf,
) -> NDArray[Any]:
    """Return `arrays[name]` if it has this `dtype` and `shape`, and finite values from `minimum` to `maximum`.

    A range in `shape` holds the lengths that the axis may have.
    """
    array = _get_array(arrays, name)
    if array.dtype != dtype:
        raise build_model_error(f"array '{name}' has dtype {array.dtype}, expected {np.dtype(dtype)}")
    lengths = [axis if isinstance(axis, range) else [axis] for axis in shape]
    if array.ndim != len(shape) or any(size not in allowed for size, allowed in zip(array.shape, lengths, strict=True)):
        axes = (f"{axis[0]} to {axis[-1]}" if isinstance(axis, range) else str(axis) for axis in shape)
        raise build_model_error(f"array '{name}' has shape {array.shape}, expected ({', '.join(axes)})")
    # NaN propagates to both extremes.
    for value in (array.min().item(), array.max().item()) if array.size else ():
        if not (np.isfinite(value) and minimum <= value <= maximum):
            raise build_model_error(
                f"array '{name}' holds {value:g}, expected finite values from {minimum:g} to {maximum:g}"
            )
    return array


def read_text(arrays: Arrays, name: str) -> str:
    array = _get_array(arrays, name)
    if array.dtype.kind != "U" or array.ndim:
        raise build_model_error(f"array '{name}' has dtype {array.dtype} and shape {array.shape}, expected one string")
    try:
        # NumPy does not check the code points that it reads from a file.
        return array.astype(array.dtype.newbyteorder("<")).tobytes().decode("utf-32-le").rstrip("\0")
    except UnicodeDecodeError:
        raise build_model_error(f"array '{name}' holds an invalid code point, expected Unicode text") from None


def read_json[Schema: BaseModel](arrays: Arrays, name: str, schema: type[Schema]) -> Schema:
    try:
        return schema.model_validate_json(read_text(arrays, name))
    except ValidationError as error:
        raise build_model_error(
            f"array '{name}' is invalid ({format_validation_errors(error.errors(), 'JSON').removesuffix('.')})"
        ) from None


@cache
def generate_test_crops() -> tuple[Crop, ...]:
    """Return crops of noise, each with its own block shape. A model that cannot separate them separates no faces."""
    rng = np.random.default_rng(0)
    return tuple(
        Crop(rng.integers(0, 256, (SIZE // height, SIZE // width), np.uint8).repeat(height, 0).repeat(width, 1))
        for height, width in ((2, 2), (24, 24), (4, 48), (48, 4), (8, 8))
    )


def _get_array(arrays: Arrays, name: str) -> NDArray[Any]:
    if name not in arrays:
        raise build_model_error(f"array '{name}' is missing")
    return arrays[name]
