from itertools import islice

import numpy as np

from mien.engines.mslbp.engine import Mslbp
from mien.imaging.crop import SIZE, Crop
from mien.imaging.pyramid import Pyramid
from mien.matching.distance import compute_distances
from mien.training.morphs import generate_morphs
from mien.vision.alignment import Aligner
from mien.vision.lens_distortion import CROP_TRANSFORM
from mien.vision.verification import CONFIDENT_LOGIT


def create_morphs(crops, count):
    return list(islice(generate_morphs(crops, np.arange(len(crops)), np.random.default_rng(0)), count))


def test_morphs_are_aligned_faces(portrait_crops):
    aligner = Aligner.load()
    logits = [
        aligner.compute_face_logit(Pyramid(morph.pixels), CROP_TRANSFORM) for morph in create_morphs(portrait_crops, 20)
    ]
    assert np.mean(np.greater(logits, CONFIDENT_LOGIT)) >= 0.9


def test_morphs_are_not_copies_of_a_source_face(portrait_crops):
    model = Mslbp().load_starter_model()
    morphs, sources = model.encode(create_morphs(portrait_crops, 20)), model.encode(portrait_crops)
    nearest_distances = compute_distances(model.metric, morphs, sources).min(axis=1) * model.distance_scale
    assert np.median(nearest_distances) > 0.55


def test_morphs_of_black_crops_are_black():
    assert not create_morphs([Crop(np.zeros((SIZE, SIZE), np.uint8))] * 3, 1)[0].pixels.any()
