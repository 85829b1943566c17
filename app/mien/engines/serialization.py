"""The file format of a fitted model."""

import io
import math
import zipfile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mien.engines.validation import Arrays, build_model_error, read_array, read_text
from mien.errors import ModelUnavailable

FORMAT_VERSION = 1
MAX_MODEL_BYTES = 1 << 26  # The largest parameters give 27 MB, with mslbp-paper.
_MAX_ARRAY_COUNT = 64
_MAX_NAME_LENGTH = 40  # Names appear in error messages.


class ModelFile(NamedTuple):
    engine: str
    arrays: Arrays


def serialize_model(engine_name: str, arrays: Arrays) -> bytes:
    """Return an .npz file of the arrays, the engine's name and the format's version."""
    file = io.BytesIO()
    members: dict[str, Any] = {"format": np.array(FORMAT_VERSION), "engine": np.array(engine_name), **arrays}
    np.savez(file, allow_pickle=False, **members)
    return file.getvalue()


def deserialize_model(data: bytes) -> ModelFile:
    """Read a file that `serialize_model` wrote, or raise `ModelUnavailable`. It takes no more memory than `data`."""
    if len(data) > MAX_MODEL_BYTES:
        raise build_model_error(f"the file has {len(data)} bytes, expected at most {MAX_MODEL_BYTES}")
    try:
        arrays = _read_npz(data)
    except ModelUnavailable, MemoryError:
        raise
    except Exception as error:  # The errors of zipfile and of NumPy's header parser have no narrower base.
        raise build_model_error(f"the file is not a readable .npz ({type(error).__name__})") from None
    if (version := int(read_array(arrays, "format", np.int64, ()))) != FORMAT_VERSION:
        raise ModelUnavailable(
            f"This model has format {version}, and this release reads {FORMAT_VERSION}. Upgrade Mien."
        )
    engine = read_text(arrays, "engine")
    del arrays["format"], arrays["engine"]
    return ModelFile(engine, arrays)


def _read_npz(data: bytes) -> dict[str, NDArray[Any]]:
    with zipfile.ZipFile(io.BytesIO(data)) as file:
        members = file.infolist()
        if len(members) > _MAX_ARRAY_COUNT:
            raise build_model_error(f"the file has {len(members)} arrays, expected at most {_MAX_ARRAY_COUNT}")
        if (declared_bytes := sum(member.file_size for member in members)) > len(data):
            raise build_model_error(
                f"the arrays declare {declared_bytes} bytes, expected at most the file's {len(data)}"
            )
        arrays = {}
        for member in members:
            name = member.filename.removesuffix(".npy")[:_MAX_NAME_LENGTH]
            if member.compress_type != zipfile.ZIP_STORED:
                raise build_model_error(f"array {name!r} is compressed, expected an uncompressed array")
            arrays[name] = _read_npy(name, file.read(member))
        return arrays


def _read_npy(name: str, data: bytes) -> NDArray[Any]:
    # NumPy allocates the declared shape before it reads, so the header is checked first.
    file = io.BytesIO(data)
    if (version := np.lib.format.read_magic(file)) != (1, 0):
        raise build_model_error(f"array {name!r} has .npy version {version}, expected (1, 0)")
    shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    if dtype.kind not in "fiuU" or not dtype.itemsize:
        raise build_model_error(f"array {name!r} has dtype {dtype.str}, expected numbers or text")
    if (expected_bytes := math.prod(shape) * dtype.itemsize) != (stored_bytes := len(data) - file.tell()):
        raise build_model_error(f"array {name!r} has {stored_bytes} bytes, expected {expected_bytes} for shape {shape}")
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)
