import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mien.engines.mslbp.block_projection import transfer_projection
from mien.engines.mslbp.engine import Mslbp, MslbpParameters, compute_embedding
from mien.engines.mslbp.int8_matrix import Int8MatrixStack
from mien.engines.serialization import deserialize_model, serialize_model
from mien.errors import NotEnoughData
from mien.imaging.crop import SIZE, Crop
from mien.imaging.image import LazyImage
from mien.learning.augmentation import augment_crop
from mien.matching.distance import compute_distances
from mien.training import mslbp_starter
from mien.vision import FaceExtractor
from mien.vision.detectors import yunet
from tests.support.networks import write_test_network

ENGINE = Mslbp()
PERSON_IDS = np.arange(80) // 4
TRAINING_ROWS = slice(0, 20, 4)  # One face each of five people.


@pytest.fixture(scope="module")
def crops(orl):
    extractor = FaceExtractor("haar", None)
    return [
        extractor.extract_faces(LazyImage(path.read_bytes()))[0].crop
        for paths in list(orl.values())[:20]
        for path in paths[:4]
    ]


def fit_model(crops, person_ids, progress=lambda _: None):
    return ENGINE.fit(crops, person_ids, MslbpParameters(), progress)


@pytest.fixture(scope="module")
def refit(crops):
    return fit_model(crops[TRAINING_ROWS], PERSON_IDS[TRAINING_ROWS])


def compute_crop_distances(model, probes, gallery):
    return compute_distances(model.metric, model.encode(probes), model.encode(gallery)) * model.distance_scale


def compute_rank1(model, crops):
    return (compute_crop_distances(model, crops, crops[::4]).argmin(axis=1) == PERSON_IDS)[np.arange(80) % 4 > 0].mean()


def compute_non_mated_distances(model, crops):
    return compute_crop_distances(model, crops, crops)[np.triu_indices(len(crops), 1)]


def test_starter_identifies_people_from_one_enrolled_face(crops):
    assert compute_rank1(ENGINE.load_starter_model(), crops) >= 0.9
    assert compute_non_mated_distances(ENGINE.load_starter_model(), crops[::4]).mean() == pytest.approx(1, abs=0.1)


def test_starter_keeps_non_mated_distances_for_dark_images(crops):
    dark = [Crop(crop.pixels // 12) for crop in crops[::4]]
    assert (compute_crop_distances(ENGINE.load_starter_model(), dark, crops[::4]).argmin(axis=1) == np.arange(20)).all()
    assert compute_non_mated_distances(ENGINE.load_starter_model(), dark).mean() > 0.85


def test_template_is_independent_of_its_batch_and_thread(crops):
    model = ENGINE.load_starter_model()
    with ThreadPoolExecutor(4) as pool:
        single_templates = np.concatenate(list(pool.map(lambda crop: model.encode([crop]), crops)))
    assert (model.encode(crops) == single_templates).all()
    assert model.encode([]).shape == (0, 256)
    assert (model.encode([Crop(np.dstack([crops[0].pixels] * 3))]) == single_templates[0]).all()


def test_fit_changes_every_stage(crops, refit):
    before, after = ENGINE.load_starter_model().to_arrays(), refit.to_arrays()
    for name in ("mean", "feature_weights", "block_weights"):
        assert before[name].shape == after[name].shape
        assert not np.allclose(before[name], after[name], atol=1e-3)
    assert after["bases"].shape[1] > before["bases"].shape[1]
    starter = ENGINE.load_starter_model()
    transferred = transfer_projection(
        starter.projection.to_float()[0], starter.block_projection, refit.block_projection
    )
    adapted = refit.projection.to_float()[0]
    assert adapted.shape == transferred.shape
    assert np.linalg.norm(adapted - transferred) > 0.05 * np.linalg.norm(transferred)  # Quantization gives 0.01.


def test_adapted_bases_and_gates_still_express_the_starter(crops, refit):
    starter = ENGINE.load_starter_model()
    old, new = starter.block_projection, refit.block_projection
    transferred = Int8MatrixStack.from_float(transfer_projection(starter.projection.to_float()[0], old, new)[None])
    for descriptor in map(starter.describe_crop, crops[20::4]):
        expected = compute_embedding(starter.projection, old.project_descriptor(descriptor))
        assert compute_embedding(transferred, new.project_descriptor(descriptor)) @ expected > 0.98


def test_fit_reduces_mated_distances_with_one_face_per_person(crops, refit):
    rng = np.random.default_rng(7)
    probes = [augment_crop(crop, rng) for _ in range(10) for crop in crops[TRAINING_ROWS]]
    mated_indexes = np.arange(50), np.arange(50) % 5
    before, after = (
        compute_crop_distances(model, probes, crops[TRAINING_ROWS])[mated_indexes].mean()
        for model in (ENGINE.load_starter_model(), refit)
    )
    assert after < 0.9 * before


def test_fit_keeps_non_mated_distances_for_unseen_people(crops, refit):
    before, after = (compute_non_mated_distances(model, crops[20::4]) for model in (ENGINE.load_starter_model(), refit))
    assert np.quantile(after, 0.05) > np.quantile(before, 0.05) - 0.03
    assert compute_rank1(refit, crops) >= 0.9


def test_fit_is_deterministic_and_survives_serialization(crops, refit):
    fractions = []
    again = fit_model(crops[TRAINING_ROWS], PERSON_IDS[TRAINING_ROWS], fractions.append)
    loaded = ENGINE.load_model(deserialize_model(serialize_model(ENGINE.name, again.to_arrays())).arrays)
    assert (loaded.encode(crops) == refit.encode(crops)).all()
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


def test_fit_raises_with_too_few_people(crops):
    with pytest.raises(NotEnoughData, match="at least 3 people, and has 2"):
        fit_model(crops[:8], PERSON_IDS[:8])


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_fit_gives_a_working_model_for_blank_images(crops):
    model = fit_model([Crop(np.zeros((SIZE, SIZE), np.uint8))] * 3, np.arange(3))
    assert compute_rank1(ENGINE.load_model(model.to_arrays()), crops) >= 0.8


def test_starter_training_gives_a_working_model(orl, crops, yunet_directory, tmp_path):
    for person in list(orl)[20:]:
        (tmp_path / "faces" / person).mkdir(parents=True)
        for path in orl[person][:4]:
            (tmp_path / "faces" / person / path.name).write_bytes(path.read_bytes())
    output = tmp_path / "starter.npz"
    shutil.copy(yunet_directory / yunet.SOURCE.file, tmp_path)
    networks = [f"--model-dir={tmp_path}", f"--teacher={write_test_network(tmp_path)}"]
    mslbp_starter.main([str(tmp_path / "faces"), *networks, "--retakes=3", "--steps=5", f"--output={output}"])
    assert compute_rank1(ENGINE.load_model(deserialize_model(output.read_bytes()).arrays), crops) >= 0.6
