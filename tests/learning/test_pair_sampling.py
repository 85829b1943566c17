import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mien.imaging.crop import SIZE, Crop
from mien.learning.pair_sampling import oversample_crops, sample_mated_pairs


def create_crops(person_ids):
    """Each crop's roll holds its person id."""
    return [Crop(np.zeros((SIZE, SIZE), np.uint8), float(person)) for person in person_ids]


@given(st.lists(st.integers(1, 4), min_size=2, max_size=14).filter(lambda person_ids: len(set(person_ids)) > 1))
def test_mated_pairs_alternate_between_people(person_ids):
    pairs = sample_mated_pairs(create_crops(person_ids), np.array(person_ids), 100)
    assert [crop.roll for crop in pairs.first] == [crop.roll for crop in pairs.second] == pairs.person_ids.tolist()
    assert not any(first is second for first, second in zip(pairs.first, pairs.second, strict=True))
    assert np.diff(pairs.person_ids).all()
    assert set(pairs.person_ids) == set(person_ids)


def test_mated_pairs_prefer_real_pairs_when_limited():
    person_ids = [1, 2, 3, 3, 4, 4]
    assert sample_mated_pairs(create_crops(person_ids), np.array(person_ids), 2).person_ids.tolist() == [3, 4]


def test_oversample_crops_fills_the_shortfall_evenly():
    crops = create_crops([1, 2, 3])
    assert sorted(abs(copy.roll) for copy in oversample_crops(crops, 9)) == [1, 1, 2, 2, 3, 3]
    assert not list(oversample_crops(crops, 2))
