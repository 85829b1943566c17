from dataclasses import replace

import numpy as np
import pytest
from pydantic import ValidationError

from mien.engines.lbp1d import Lbp1d
from mien.engines.mslbp_paper import MslbpPaper, PaperParameters, compute_descriptors, preprocess_crop
from mien.engines.serialization import deserialize_model, serialize_model
from mien.errors import NotEnoughData
from mien.imaging.crop import SIZE, Crop
from mien.imaging.image import LazyImage
from mien.matching.distance import Metric, compute_distances
from mien.vision import FaceExtractor

PAPER, LBP1D = MslbpPaper(), Lbp1d()
PERSON_IDS = np.repeat(np.arange(12), 3)


@pytest.fixture(scope="module")
def faces(orl, yunet_directory):
    """Three gallery crops and three probes for each of twelve people."""
    extractor = FaceExtractor("yunet", yunet_directory)
    paths = [path for person_paths in list(orl.values())[:12] for path in person_paths[:6]]
    crops = [extractor.extract_faces(LazyImage(path.read_bytes()))[0].crop for path in paths]
    return crops[::2], crops[1::2]


def fit_model(engine, crops, person_ids=PERSON_IDS, **values):
    return engine.fit(crops, person_ids, engine.parameter_type(**{"samples": 100, **values}), lambda fraction: None)


@pytest.mark.parametrize(
    ("engine", "values", "metric"),
    [
        (PAPER, {}, Metric.L1),
        (PAPER, {"variance": None, "block_weights": "random", "ellipse": 0.6}, Metric.INTERSECTION),
        (LBP1D, {}, Metric.HAMMING),
    ],
)
def test_stored_model_identifies_seen_and_unseen_people(faces, engine, values, metric):
    gallery, probes = faces
    fitted = fit_model(engine, gallery[:27], PERSON_IDS[:27], **values)
    model = engine.load_model(deserialize_model(serialize_model(engine.name, fitted.to_arrays())).arrays)
    templates = model.encode(gallery)
    distances = compute_distances(model.metric, model.encode(probes), templates) * model.distance_scale
    assert (model.metric, templates.shape, model.encode([]).shape) == (
        metric,
        (36, model.template_size),
        (0, model.template_size),
    )
    assert np.array_equal(templates, fitted.encode(gallery))
    assert np.mean(PERSON_IDS[distances.argmin(axis=1)] == PERSON_IDS) >= 0.88
    assert distances[PERSON_IDS[:, None] != PERSON_IDS].mean() == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("engine", [PAPER, LBP1D])
def test_fit_is_deterministic_with_one_face_each_of_three_people(faces, engine):
    crops = faces[0][:9:3]
    first, second = (fit_model(engine, crops, np.arange(3), samples=20).encode(crops) for _ in range(2))
    assert np.array_equal(first, second)
    assert len(np.unique(first, axis=0)) == 3


@pytest.mark.parametrize("engine", [PAPER, LBP1D])
def test_validate_training_set_raises_with_too_few_people(engine):
    with pytest.raises(NotEnoughData, match="at least 3 people, and has 2"):
        engine.validate_training_set(np.array([4, 4, 9]), engine.parameter_type())


@pytest.mark.parametrize(("engine", "values"), [(PAPER, {}), (PAPER, {"variance": None}), (LBP1D, {})])
@pytest.mark.parametrize("samples", [0, 20])
def test_fit_raises_when_every_id_has_the_same_image(faces, engine, values, samples):
    for crop in (faces[0][0], Crop(np.zeros((SIZE, SIZE), np.uint8))):
        with pytest.raises(NotEnoughData, match="different people"):
            fit_model(engine, [crop] * 4, np.arange(4), samples=samples, **values)


def test_distance_is_the_weighted_histogram_intersection_without_pca(faces):
    model = fit_model(PAPER, faces[0], variance=None)
    first, second = compute_descriptors(faces[1][:2], model.parameters)
    feature_weights, block_weights = model.feature_weights, model.block_weights
    intersection = block_weights @ np.minimum(feature_weights * first, feature_weights * second).sum(axis=1)
    templates = model.encode(faces[1][:2])
    distance = compute_distances(model.metric, templates[:1], templates[1:])[0, 0] * model.quantization_step
    assert distance == pytest.approx(block_weights @ (feature_weights * first).sum(axis=1) - intersection, rel=0.005)


def test_descriptor_has_the_papers_16384_bins_by_default(faces):
    assert compute_descriptors(faces[0][:1], PaperParameters()).shape == (1, 64, 256)


def test_preprocess_crop_corrects_roll_only_above_three_degrees(faces):
    level, slight, steep = (
        preprocess_crop(replace(faces[0][0], roll=roll), PaperParameters()) for roll in (0, -2.9, -3.1)
    )
    assert np.array_equal(steep, level)
    assert not np.array_equal(slight, level)


@pytest.mark.parametrize("values", [{"mean_filter": 2}, {"neighbourhood": 10}, {"neighbourhood": 5}, {"regions": 11}])
def test_parameters_reject_invalid_values(values):
    with pytest.raises(ValidationError):
        PaperParameters(**values)


def generate_boundary_values(engine):
    """Each parameter at each of its bounds and choices."""
    for name, field in engine.parameter_type.model_json_schema()["properties"].items():
        field = field.get("anyOf", [field])[0]
        values = field.get("enum") or [field[bound] for bound in ("minimum", "maximum") if bound in field]
        if name != "samples":
            yield from ({name: value} for value in values or [False])


@pytest.mark.parametrize(
    ("engine", "values"),
    [
        *((engine, values) for engine in (PAPER, LBP1D) for values in generate_boundary_values(engine)),
        (PAPER, {"eye_distance": 24, "face_height": 1.5, "neighbourhood": 17, "ellipse": 2, "regions": 10}),
        (PAPER, {"regions": 1, "points": 2, "variance": 0.1}),
        (PAPER, {"regions": 1, "points": 2, "variance": None}),
        (LBP1D, {"levels": 1, "variance": 0.1, "bits": 64}),
        (PAPER, {"eta": 100, "alpha": 0.05, "shrinkage": 0}),
    ],
)
def test_fit_succeeds_at_every_parameter_bound(faces, engine, values):
    small_parameters = {"radii": 1, "regions": 3} if engine is PAPER else {"levels": 3}
    model = fit_model(engine, faces[0][:9], PERSON_IDS[:9], **{**small_parameters, **values, "samples": 0})
    assert (
        0
        < engine.load_model(deserialize_model(serialize_model(engine.name, model.to_arrays())).arrays).distance_scale
        < np.inf
    )
    assert model.encode(faces[1][:1]).shape == (1, model.template_size)
