"""Train the capture condition network, and write condition.npz."""

import argparse
from functools import partial
from pathlib import Path

from mien.engines.mslbp.engine import Mslbp
from mien.engines.serialization import deserialize_model
from mien.training.condition_network import generate_samples, train_condition_network
from mien.training.crops import load_central_faces
from mien.vision import FaceExtractor
from mien.vision.condition import WEIGHTS_PATH


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="one subdirectory per person, with each face near the center")
    parser.add_argument("--model", type=Path, required=True, help="an mslbp model that is not robust to conditions")
    parser.add_argument("--model-dir", type=Path, help="the directory of YuNet's file")
    parser.add_argument("--conditions", type=int, default=8500, help="synthetic capture conditions")
    parser.add_argument("--epochs", type=int, default=35, help="passes over the samples")
    parser.add_argument("--output", type=Path, default=WEIGHTS_PATH)
    arguments = parser.parse_args()
    model = Mslbp().load_model(deserialize_model(arguments.model.read_bytes()).arrays)
    crops, person_ids = load_central_faces(arguments.directory, FaceExtractor("yunet", arguments.model_dir))
    features, targets = generate_samples(crops, person_ids, model, Mslbp().load_starter_model(), arguments.conditions)
    network = train_condition_network(features, targets, arguments.epochs, partial(print, flush=True))
    network.save_weights(arguments.output)


if __name__ == "__main__":
    main()
