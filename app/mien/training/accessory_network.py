"""Training of the accessory network in `vision.condition`. Requires scikit-learn, from the `train` dependency group."""

from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat

import numpy as np

from mien.arrays import ByteArray, FloatArray, make_read_only
from mien.engines.mslbp.engine import Mslbp
from mien.features.band_energies import compute_band_energies
from mien.inference.perceptron import Perceptron
from mien.training.crops import measure_similarity, realign_crop
from mien.training.perceptrons import train_regressor
from mien.training.synthetic_conditions import SyntheticCondition, sample_accessories, sample_condition
from mien.vision.alignment import Aligner

_FACES_PER_CONDITION = 4  # Few, because the variety of conditions limits accuracy more than label noise does.
# Each condition also gives faces without accessories. With too few, the network takes a dark side for an object.
_REUSED_NEGATIVE_COUNT, _DEGRADED_NEGATIVE_COUNT = 2, 4
_DEGRADED_FRACTION = 0.55  # Of the conditions with accessories.
_PARTITION_COUNT = 8  # Fixed, so that the samples do not depend on the number of cores.
_HIDDEN_LAYER_SIZES, _L2_PENALTY = (64, 32), 1
_LOSS_WEIGHTS = np.array([8], np.float32)  # Gives the targets about unit variance.


def train_accessory_network(
    faces: Sequence[ByteArray], condition_count: int, epoch_count: int, log: Callable[[str], None]
) -> Perceptron:
    """Learn how much the objects on a face raise its similarity to other people who wear the same.

    `faces` are gray crops, one for each person. `log` receives each epoch's loss.
    """
    partitions = [faces[index::_PARTITION_COUNT] for index in range(_PARTITION_COUNT)]
    with ProcessPoolExecutor() as executor:
        samples = executor.map(
            generate_samples, partitions, repeat(condition_count // _PARTITION_COUNT), range(_PARTITION_COUNT)
        )
        features, targets = map(np.concatenate, zip(*samples, strict=True))
    return train_regressor(features, targets, _LOSS_WEIGHTS, _HIDDEN_LAYER_SIZES, _L2_PENALTY, epoch_count, log)


def generate_samples(faces: Sequence[ByteArray], condition_count: int, seed: int) -> tuple[FloatArray, FloatArray]:
    """Return (samples, features), and the (samples,) increases in the `mslbp` starter's mean non-mated similarity."""
    rng, aligner, model = np.random.default_rng(seed), Aligner.load(), Mslbp().load_starter_model()
    features, targets = [], []

    def sample_faces(face_count: int) -> list[ByteArray]:
        return [faces[index][:, :: rng.choice((-1, 1))] for index in rng.choice(len(faces), face_count, replace=False)]

    for _ in range(condition_count):
        is_degraded, accessories = rng.random() < _DEGRADED_FRACTION, sample_accessories(rng)
        condition = sample_condition(rng, allows_objects=False) if is_degraded else SyntheticCondition()
        originals = sample_faces(_FACES_PER_CONDITION)
        covered = [realign_crop(aligner, accessories.degrade_face(face, rng)) for face in originals]
        originals, covered = ([condition.degrade_face(face, rng) for face in each] for each in (originals, covered))
        negatives = [
            sample_condition(rng, allows_objects=False).degrade_face(face, rng)
            for face in sample_faces(_DEGRADED_NEGATIVE_COUNT)
        ]
        negatives += originals[:_REUSED_NEGATIVE_COUNT]
        features += [compute_band_energies(make_read_only(face)) for face in covered + negatives]
        increase = measure_similarity(model, covered) - measure_similarity(model, originals)
        targets += [increase] * len(covered) + [0] * len(negatives)
    return np.array(features), np.array(targets, np.float32)
