"""Train the face alignment networks, and write aligner.npz."""

import argparse
from functools import partial
from pathlib import Path

import cv2

from mien.training.aligner import train_aligner
from mien.vision.alignment import WEIGHTS_PATH


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="one subdirectory per person, with each face near the center")
    parser.add_argument("--yunet", type=Path, required=True, help="YuNet's ONNX file")
    parser.add_argument("--epochs", type=int, default=24, help="passes over the faces")
    parser.add_argument("--output", type=Path, default=WEIGHTS_PATH)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    aligner = train_aligner(arguments.directory, arguments.yunet, arguments.epochs, partial(print, flush=True))
    aligner.save(arguments.output)


if __name__ == "__main__":
    main()
