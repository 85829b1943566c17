"""Synthetic identities for distillation: two people's crops, blended region by region and then warped.

A few thousand real people are too few for the starter, which overfits them. The teacher can label any face.
"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from mien.arrays import ByteArray, FloatArray
from mien.imaging.crop import SIZE, Crop
from mien.learning.augmentation import round_to_bytes

_FACE_REGION, _THUMBNAIL_SIZE = np.s_[55:165, 50:142], (12, 14)  # From the forehead to the chin.
_CANDIDATE_COUNT = 12  # The second face is the most similar of this many, so that the poses agree.
_BLEND_LOGIT_STD, _BLEND_GRID_SIZE = 3, 7
_WARP_STD_PIXELS, _WARP_GRID_SIZE = 2, 9
_MIDLINE_WIDTH_PIXELS = 15  # The horizontal displacement changes sign over this distance.
_ROWS, _COLUMNS = np.indices((SIZE, SIZE), np.float32)


def generate_morphs(crops: Sequence[Crop], person_ids: NDArray[np.int64], rng: np.random.Generator) -> Iterator[Crop]:
    """Yield gray morphs without end. A person's weight grows with the logarithm of their image count."""
    regions = [crop.gray_pixels[_FACE_REGION] for crop in crops]
    thumbnails = np.array([cv2.resize(each, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA).ravel() for each in regions])
    centered = thumbnails - thumbnails.mean(axis=1, keepdims=True)
    directions = centered / np.maximum(np.linalg.norm(centered, axis=1, keepdims=True), 1)
    image_counts = np.bincount(person_ids)[person_ids]
    weights = (1 + np.log(image_counts)) / image_counts
    while True:
        first, *candidates = rng.choice(len(crops), 1 + _CANDIDATE_COUNT, p=weights / weights.sum())
        correlations = directions[candidates] @ directions[first]
        second = candidates[np.where(person_ids[candidates] == person_ids[first], -np.inf, correlations).argmax()]
        yield Crop(_morph_faces(crops[first].gray_pixels, crops[second].gray_pixels, rng))


def _morph_faces(first: ByteArray, second: ByteArray, rng: np.random.Generator) -> ByteArray:
    gain = float(first[_FACE_REGION].mean() / max(second[_FACE_REGION].mean(), 1))
    alpha = 1 / (1 + np.exp(_sample_symmetric_field(_BLEND_LOGIT_STD, _BLEND_GRID_SIZE, rng)))
    blended = alpha * first + (1 - alpha) * gain * second
    outward, downward = (_sample_symmetric_field(_WARP_STD_PIXELS, _WARP_GRID_SIZE, rng) for _ in range(2))
    columns = _COLUMNS + outward * np.tanh((_COLUMNS - (SIZE - 1) / 2) / _MIDLINE_WIDTH_PIXELS)
    warped = cv2.remap(blended, columns, _ROWS + downward, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return round_to_bytes(np.asarray(warped, np.float32))


def _sample_symmetric_field(std: float, grid_size: int, rng: np.random.Generator) -> FloatArray:
    """Return smooth (SIZE, SIZE) noise that equals its mirror image. `grid_size` is odd."""
    half = rng.normal(0, std, (grid_size, grid_size // 2 + 1)).astype(np.float32)
    return np.asarray(cv2.resize(np.hstack([half, half[:, -2::-1]]), (SIZE, SIZE), interpolation=cv2.INTER_CUBIC))
