"""The crops that the starter and the condition networks are trained on."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mien.arrays import ByteArray
from mien.engines.base import Model
from mien.imaging.crop import STORED_CROP_GEOMETRY, Crop
from mien.imaging.image import LazyImage
from mien.imaging.pyramid import Pyramid
from mien.matching.distance import compute_distances
from mien.vision import FaceExtractor
from mien.vision.alignment import Aligner
from mien.vision.lens_distortion import CROP_TRANSFORM


def load_central_faces(directory: Path, extractor: FaceExtractor) -> tuple[list[Crop], NDArray[np.int64]]:
    """Return the largest face of each image, where it covers the center, and the sorted (faces,) labels."""
    crops, names = [], []
    for path in sorted(directory.glob("*/*")):
        image = LazyImage(path.read_bytes(), color=True)
        for face in extractor.extract_faces(image):
            x, y, width, height = face.box
            if x < image.width / 2 < x + width and y < image.height / 2 < y + height:
                crops.append(face.crop)
                names.append(path.parent.name)
    return crops, np.unique(names, return_inverse=True)[1]


def realign_crop(aligner: Aligner, pixels: ByteArray) -> ByteArray:
    """Return the crop that `aligner` would give for the modified crop `pixels`."""
    pyramid = Pyramid(pixels)
    transform = aligner.apply_regressors(pyramid, CROP_TRANSFORM, ("middle", "fine", "fine"))
    return pyramid.warp_face(transform, STORED_CROP_GEOMETRY)


def measure_similarity(model: Model, images: Sequence[ByteArray]) -> float:
    """Return the mean cosine similarity over all pairs of `images`."""
    templates = model.encode([Crop(image) for image in images])
    distances = compute_distances(model.metric, templates, templates)[np.triu_indices(len(images), 1)]
    return float(np.mean(1 - (distances * model.distance_scale) ** 2))
