"""Every engine rejects a model file that it could not have written."""

import io
import zipfile

import numpy as np
import pytest

from mien.engines.lbp1d import Lbp1d
from mien.engines.mslbp.engine import Mslbp
from mien.engines.mslbp_paper import MslbpPaper
from mien.engines.serialization import MAX_MODEL_BYTES, deserialize_model, serialize_model
from mien.errors import ModelUnavailable
from mien.imaging.crop import SIZE, Crop

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

CONFIGURATIONS = {
    "mslbp": (Mslbp(), None),
    "paper": (MslbpPaper(), {"regions": 3, "samples": 0, "iterations": 5}),
    "paper without PCA": (MslbpPaper(), {"regions": 3, "variance": None, "iterations": 5}),
    "1dlbp": (Lbp1d(), {"levels": 2, "samples": 0, "bits": 128}),
}


@pytest.fixture(scope="module")
def models():
    crops = [Crop(pixels) for pixels in np.random.default_rng(1).integers(0, 256, (6, SIZE, SIZE), np.uint8)]

    def build_model(engine, values):
        if values is None:
            return engine.load_starter_model()
        return engine.fit(crops, np.arange(6), engine.parameter_type(**values), lambda _: None)

    return {
        name: (engine, build_model(engine, values).to_arrays()) for name, (engine, values) in CONFIGURATIONS.items()
    }


def load_model(engine, arrays):
    return engine.load_model(deserialize_model(serialize_model(engine.name, arrays)).arrays)


def replace_last_value(array, value):
    changed = array.copy()
    changed.flat[-1] = value
    return changed


def generate_corruptions(array):
    yield array[None]
    yield np.zeros(array.shape, np.uint32)
    if array.ndim:
        yield np.concatenate([array, array], axis=-1)
    if array.dtype.kind == "f":
        for value in (np.nan, np.inf, -np.inf, np.finfo(array.dtype).max, np.finfo(array.dtype).min):
            yield replace_last_value(array, value)
    elif array.dtype == np.int64:
        yield from (replace_last_value(array, value) for value in (-1, 2**62))
    elif array.dtype.kind == "U":
        yield from (np.array(text) for text in ("{", '{"unknown": 1}', '{"iterations": -1}'))
        yield np.array(0x110000, np.uint32).view("U1")


@pytest.mark.parametrize("configuration", CONFIGURATIONS)
def test_load_model_names_the_array_when_it_is_missing_or_corrupt(models, configuration):
    engine, arrays = models[configuration]
    assert load_model(engine, arrays).to_arrays().keys() == arrays.keys()
    for name, array in arrays.items():
        with pytest.raises(ModelUnavailable, match=f"array '{name}' is missing"):
            load_model(engine, {key: value for key, value in arrays.items() if key != name})
        for corrupt in generate_corruptions(array):
            # Twice the components are valid for one array alone, so the error names the array that disagrees.
            with pytest.raises(ModelUnavailable, match=f"array '({name}|rotation)'"):
                load_model(engine, {**arrays, name: corrupt})


@pytest.mark.parametrize(
    ("configuration", "name", "value"),
    [
        *(("mslbp", name, 0) for name in ("feature_weights", "bases", "bases_steps", "block_weights")),
        *(("mslbp", name, 0) for name in ("projection", "projection_steps")),
        *(("mslbp", name, 1) for name in ("projection", "crowds")),
        ("mslbp", "projection_steps", 1e-37),
        *(("paper", name, 0) for name in ("feature_weights", "block_weights", "axes", "counts", "step", "unit")),
        ("paper", "step", 20),
        ("paper", "unit", 1e-12),
        *(("paper without PCA", name, 0) for name in ("feature_weights", "block_weights")),
        *(("1dlbp", name, 0) for name in ("bins", "mean", "axes", "rotation", "unit")),
        ("1dlbp", "rotation", 0.1),
    ],
)
def test_load_model_rejects_a_finite_model_that_separates_no_faces(models, configuration, name, value):
    engine, arrays = models[configuration]
    with pytest.raises(ModelUnavailable, match=f"'{name}'"):
        load_model(engine, {**arrays, name: np.full_like(arrays[name], value)})


def test_load_model_rejects_an_odd_component_count(models):
    engine, arrays = models["mslbp"]
    bases = np.concatenate([arrays["bases"], arrays["bases"][:, :1]], axis=1)
    with pytest.raises(ModelUnavailable, match=r"'bases' has shape \(84, 25, 472\)"):
        load_model(engine, {**arrays, "bases": bases})


def test_load_model_rejects_arrays_of_other_parameters(models):
    engine, arrays = models["paper without PCA"]
    with pytest.raises(ModelUnavailable, match=r"'axes' is missing, and the parameter variance is 0\.945"):
        load_model(engine, {**arrays, "parameters": models["paper"][1]["parameters"]})


def build_npz(shape=(1,), dtype="<f4", payload=bytes(4), compression=zipfile.ZIP_STORED, array_count=1):
    header, file = io.BytesIO(), io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": dtype, "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(file, "w", compression) as archive:
        for index in range(array_count):
            archive.writestr(f"array{index}.npy", header.getvalue() + payload)
    return file.getvalue()


@pytest.mark.parametrize(
    ("build_file", "expected"),
    [
        (lambda: b"", "not a readable .npz"),
        (lambda: build_npz()[:-30], "not a readable .npz"),
        (lambda: bytes(MAX_MODEL_BYTES + 1), "expected at most 67108864"),
        (lambda: build_npz(), "'format' is missing"),
        (lambda: build_npz(shape=(10**6, 10**6)), "has 4 bytes, expected 4000000000000"),
        (lambda: build_npz(shape=(10**12,), dtype="<U0", payload=b""), "expected numbers or text"),
        (lambda: build_npz(dtype="|O", payload=bytes(8)), "expected numbers or text"),
        (lambda: build_npz((10**6,), payload=bytes(4 * 10**6), compression=zipfile.ZIP_BZIP2), "declare 4000128 bytes"),
        (lambda: build_npz(compression=zipfile.ZIP_DEFLATED), "is compressed"),
        (lambda: build_npz(array_count=65), "has 65 arrays"),
        (lambda: serialize_model("mslbp", {"format": np.array(2)}), "format 2.*Upgrade"),
        (lambda: serialize_model("mslbp", {"engine": np.arange(2)}), "'engine' has dtype int64"),
    ],
)
def test_deserialize_model_rejects_a_malformed_file(build_file, expected):
    with pytest.raises(ModelUnavailable, match=expected):
        deserialize_model(build_file())
