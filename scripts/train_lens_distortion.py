"""Train the lens distortion network, and write lens_distortion.npz."""

import argparse
from functools import partial
from pathlib import Path

from mien.training.crops import load_central_faces
from mien.training.lens_distortion import train_lens_distortion_network
from mien.vision import FaceExtractor
from mien.vision.lens_distortion import WEIGHTS_PATH


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="one subdirectory per person, with each face near the center")
    parser.add_argument("--model-dir", type=Path, help="the directory of YuNet's file")
    parser.add_argument("--epochs", type=int, default=16, help="passes over the faces")
    parser.add_argument("--output", type=Path, default=WEIGHTS_PATH)
    arguments = parser.parse_args()
    crops, _ = load_central_faces(arguments.directory, FaceExtractor("yunet", arguments.model_dir))
    network = train_lens_distortion_network(crops, arguments.epochs, partial(print, flush=True))
    network.save_weights(arguments.output)


if __name__ == "__main__":
    main()
