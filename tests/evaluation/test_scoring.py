from pathlib import Path

import numpy as np

from mien.engines.base import Parameters
from mien.engines.registry import DEFAULT_ENGINE
from mien.evaluation.acquisition import AcquiredSample
from mien.evaluation.dataset import LabeledImage
from mien.evaluation.protocols import build_splits, sample_training_set
from mien.evaluation.scoring import ServiceOptions, score_engine
from mien.imaging.crop import Crop
from mien.matching.calibration import ConditionSensitivity, NonMatedDistribution
from mien.matching.distance import Metric


class BrightnessEngine:
    """An engine, and its own model, whose template is a crop's first pixel."""

    name, max_training_faces, metric, template_size, distance_scale = "brightness", 100, Metric.L1, 1, 1.0
    starter_prior, condition_sensitivity = NonMatedDistribution(mean=30, std=10, power=1), ConditionSensitivity(0, 0)
    has_deep_features = True  # Its distances do not depend on texture.

    def load_starter_model(self):
        return self

    def validate_training_set(self, person_ids, parameters):
        pass

    def fit(self, crops, person_ids, parameters, progress):
        return self

    def encode(self, crops):
        return np.array([crop.pixels[0, :1] for crop in crops])


def score_brightness_engine(protocol, gallery, probes):
    options = ServiceOptions({DEFAULT_ENGINE: BrightnessEngine()}, target_fpir=0.01, attributes={})
    return score_engine(BrightnessEngine(), Parameters(), protocol, gallery, probes, options)


def create_sample(person, intensity, failure_code=None):
    crop = None if intensity is None else Crop(np.full((192, 192), intensity, np.uint8))
    return AcquiredSample(LabeledImage(Path(), f"{person}/{intensity}", person), crop, failure_code)


def list_people(samples):
    return "".join(sorted({item.image.person for item in samples}))


GALLERY = [create_sample(person, 20 * n) for n, person in enumerate("abcdefgh")]
PROBES = [create_sample(person, 20 * n + 1) for n, person in enumerate("abcdefgh")]


def test_rank1_counts_failures_and_excludes_non_mated_probes():
    gallery = [
        create_sample("a", 0),
        create_sample("b", 100),
        create_sample("b", 102),
        create_sample("c", None, "no_face"),
    ]
    probes = [
        create_sample("a", 10),
        create_sample("a", 50),
        create_sample("a", 90),
        create_sample("b", None, "no_face"),
        create_sample("c", 200),
    ]
    run = score_brightness_engine("starter", gallery, [*probes, create_sample("unenrolled", 1)])
    assert (run.rank1.right, run.rank1.searches, run.strangers) == (1, 5, 6)
    assert run.cmc == [0.2, 0.6, 0.6]  # Ranks are of people, not of images.
    assert [(item.image, item.found.image, item.rank) for item in run.mistakes] == [
        ("a/90", "b/100", 2),
        ("a/50", "b/100", 2),
    ]


def test_poor_quality_probe_is_ranked_but_not_matched():
    probes = [*PROBES, create_sample("a", 2), create_sample("a", 3, "poor_quality")]
    run = score_brightness_engine("starter", GALLERY, probes)
    assert (run.rank1.rate, run.fnir_at_fpir["0.1"]) == (1, 0.1)
    assert (run.service.matched.rate, run.service.refused.rate) == (0.9, 0.1)


def test_non_mated_searches_exclude_the_training_people():
    assert score_brightness_engine("gallery", GALLERY, PROBES).strangers == 2


def test_splits_train_on_probes_only_under_the_paper_protocol():
    (paper,), (gallery,) = build_splits("paper", GALLERY, PROBES), build_splits("gallery", GALLERY, PROBES)
    assert paper.training == GALLERY + PROBES
    assert set(gallery.training) < set(GALLERY)
    assert list_people(gallery.training) == "bcdfgh"
    halves = [tuple(map(list_people, split)) for split in build_splits("disjoint", GALLERY, PROBES)]
    assert halves == [("bdfh", "aceg", "aceg"), ("aceg", "bdfh", "bdfh")]


def test_training_set_covers_every_person_before_a_third_face():
    samples = [create_sample("a", n) for n in range(9)] + [
        create_sample("b", 9),
        create_sample("b", 10, "poor_quality"),
    ]
    assert sorted(sample_training_set(samples, 3)[1]) == [0, 0, 1]
