"""Train the aspect ratio estimator, and write aspect_ratio.npz."""

import argparse
from functools import partial
from pathlib import Path

import cv2

from mien.training.aligner_labels import load_training_faces
from mien.training.aspect_ratio import train_aspect_ratio_estimator
from mien.vision.aspect_ratio import WEIGHTS_PATH


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="one subdirectory per person, with each face near the center")
    parser.add_argument("--yunet", type=Path, required=True, help="YuNet's ONNX file")
    parser.add_argument("--faces", type=int, default=6900, help="images to train on; the rest are held out")
    parser.add_argument("--epochs", type=int, default=30, help="passes over the faces")
    parser.add_argument("--output", type=Path, default=WEIGHTS_PATH)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    faces = list(load_training_faces(arguments.directory, arguments.yunet))[: arguments.faces]
    train_aspect_ratio_estimator(faces, arguments.epochs, partial(print, flush=True)).save(arguments.output)


if __name__ == "__main__":
    main()
