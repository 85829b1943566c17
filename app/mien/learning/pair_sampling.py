"""Training samples from a gallery that has few faces per person: mated pairs, and oversampling."""

from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mien.imaging.crop import Crop
from mien.learning.augmentation import generate_jittered_crops


class MatedPairs(NamedTuple):
    """`first[i]` and `second[i]` show the same person. Adjacent pairs show different people."""

    first: list[Crop]
    second: list[Crop]
    person_ids: NDArray[np.int64]  # (pairs,)


def sample_mated_pairs(crops: Sequence[Crop], person_ids: NDArray[np.int64], max_pair_count: int) -> MatedPairs:
    """Take two faces of each person, in round-robin order. An unpaired face is paired with a jittered copy."""
    rng = np.random.default_rng(0)
    face_indexes = {person_id: np.flatnonzero(person_ids == person_id) for person_id in np.unique(person_ids)}
    pairs: list[NDArray[np.int64]] = []
    # People with two real faces come first, so that `max_pair_count` drops the synthetic pairs.
    while len(face_indexes := {person_id: indexes for person_id, indexes in face_indexes.items() if len(indexes)}) > 1:
        round_indexes = sorted(face_indexes.values(), key=lambda indexes: len(indexes) < 2)
        if pairs and person_ids[pairs[-1][0]] == person_ids[round_indexes[0][0]]:
            round_indexes.reverse()
        pairs += [indexes[:2] for indexes in round_indexes]
        face_indexes = {person_id: indexes[2:] for person_id, indexes in face_indexes.items()}
    pairs = pairs[:max_pair_count]
    first = [crops[pair[0]] for pair in pairs]
    second = [
        crops[pair[1]] if len(pair) == 2 else generate_jittered_crops(crops[pair[0]], 2, rng)[1] for pair in pairs
    ]
    return MatedPairs(first, second, person_ids[[pair[0] for pair in pairs]])


def oversample_crops(crops: Sequence[Crop], target_count: int) -> Iterator[Crop]:
    """Yield `target_count - len(crops)` jittered copies, distributed evenly over `crops`."""
    rng = np.random.default_rng(1)
    augmented_crops = (augmented for crop in cycle(crops) for augmented in generate_jittered_crops(crop, 2, rng))
    return islice(augmented_crops, max(target_count - len(crops), 0))
