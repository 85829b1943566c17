"""Fit the subspace of ordinary faces' textures, and write texture_subspace.npz."""

import argparse
from itertools import chain
from pathlib import Path

import numpy as np

from mien.engines.mslbp.engine import Mslbp
from mien.engines.mslbp.texture_novelty import SUBSPACE_PATH, TextureSubspace
from mien.imaging.crop import Crop
from mien.training.capture_conditions import Condition, simulate_capture
from mien.training.crops import load_central_faces
from mien.vision import FaceExtractor

_CONDITIONS = (Condition.POSE, Condition.SIDE_LIGHT, Condition.HARSH_LIGHT, Condition.EYEGLASSES, Condition.WEBCAM)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="one subdirectory per person, with each face near the center")
    parser.add_argument("--model-dir", type=Path, help="the directory of YuNet's file")
    parser.add_argument("--output", type=Path, default=SUBSPACE_PATH)
    arguments = parser.parse_args()
    crops, _ = load_central_faces(arguments.directory, FaceExtractor("yunet", arguments.model_dir))
    starter, rng = Mslbp().load_starter_model(), np.random.default_rng(0)
    copies = (Crop(simulate_capture(crop.gray_pixels, each, rng)[0]) for crop in crops[::2] for each in _CONDITIONS)
    samples = chain(crops, copies)
    subspace = TextureSubspace.fit_histograms(starter.analyze_crop(crop).mean_histogram for crop in samples)
    subspace.save_arrays(arguments.output)


if __name__ == "__main__":
    main()
