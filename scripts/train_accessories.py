"""Train the accessory network, and write accessories.npz."""

import argparse
from functools import partial
from pathlib import Path

import numpy as np

from mien.training.accessory_network import train_accessory_network
from mien.training.crops import load_central_faces
from mien.vision import FaceExtractor
from mien.vision.condition import ACCESSORY_WEIGHTS_PATH


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="one subdirectory per person, with each face near the center")
    parser.add_argument("--model-dir", type=Path, help="the directory of YuNet's file")
    parser.add_argument("--conditions", type=int, default=18_000, help="random sets of accessories")
    parser.add_argument("--epochs", type=int, default=14, help="passes over the samples")
    parser.add_argument("--output", type=Path, default=ACCESSORY_WEIGHTS_PATH)
    arguments = parser.parse_args()
    crops, person_ids = load_central_faces(arguments.directory, FaceExtractor("yunet", arguments.model_dir))
    faces = [crops[index].gray_pixels for index in np.unique(person_ids, return_index=True)[1]]
    network = train_accessory_network(faces, arguments.conditions, arguments.epochs, partial(print, flush=True))
    network.save_weights(arguments.output)


if __name__ == "__main__":
    main()
