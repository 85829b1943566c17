"""Error rates of `/v1/compare` on simulated ID cards and on MEDS, over HTTP where a pair is sent as a user sends it."""

import csv
import io
import tempfile
from itertools import combinations
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import faces
from mien.engines.registry import create_engines
from mien.engines.shared_condition import measure_shared_condition
from mien.imaging.image import LazyImage
from mien.schemas.analysis import DEFAULT_COMPARE_FMR
from mien.services.analysis import create_calibrator, measure_pair_distance
from mien.settings import Settings
from mien.vision import FaceExtractor
from mien.vision.id_check import extract_portrait
from mien.vision.quality import select_quality_limits
from tests.support.id_cards import create_card, hold_card
from tests.support.images import encode_image
from tests.support.servers import Server

_CARD_FACE_WIDTH = 80
_PORTRAIT_BOX = (63, 153, 290, 380)
_ATTACK_COUNT = 40
_MIN_GROUP_SIZE = 100


def compare(server: Server, engine: str, image: bytes, reference: bytes) -> str:
    """Return `match`, or why there is none."""
    files = {"image": image, "reference": reference}
    result = server.http.post("/v1/compare", files=files, data={"engine": engine}).json()
    return "match" if result.get("match") else result.get("reason") or result.get("code") or "beyond the threshold"


def measure_cards(server: Server, engine: str, london: faces.Dataset) -> None:
    outcomes: dict[str, list[str]] = {}
    selfies = [photos[1] for photos in london.values()]
    for index, (neutral, smiling) in enumerate(london.values()):
        box = server.http.post("/v1/detect", files={"image": neutral.read_bytes()}).json()["faces"][0]["box"]
        scale = _CARD_FACE_WIDTH / box["width"]
        card = create_card(Image.open(neutral), scale, index)
        pairs = {"Selfie against the card": (smiling.read_bytes(), card)}
        if index < _ATTACK_COUNT:
            pairs |= {
                "The same, card sideways": (
                    smiling.read_bytes(),
                    create_card(Image.open(neutral), scale, index, turn_count=1),
                ),
                "The holder shows the card": (hold_card(Image.open(smiling), card, 0.8), card),
                "Another person shows the card": (hold_card(Image.open(selfies[index - 1]), card, 0.8), card),
                "The card as its own selfie": (card, card),
                "Its portrait, cropped, at JPEG quality 30": (
                    encode_image(Image.open(io.BytesIO(card)).crop(_PORTRAIT_BOX), quality=30),
                    card,
                ),
                "The card's source photo as the selfie": (neutral.read_bytes(), card),
            }
        for name, pair in pairs.items():
            outcomes.setdefault(name, []).append(compare(server, engine, *pair))
    for name, values in outcomes.items():
        faces.print_outcomes(name, values, "match")


def measure_non_mated_pairs(engine_name: str, root: Path, settings: Settings) -> None:
    """Every pair of first photos in a group. There are too many to send, so each photo is encoded once."""
    engine, extractor = create_engines(settings)[engine_name], FaceExtractor(settings.detector, settings.model_dir)
    model, meds, groups = engine.load_starter_model(), faces.read_dataset(root / "meds"), {}
    calibrator = create_calibrator(model, engine.starter_prior)
    limits = select_quality_limits(has_deep_features=model.has_deep_features, is_enrollment=False)
    for row in csv.DictReader((root / "meds-people.csv").read_text().splitlines()):
        groups.setdefault(f"{row['race']} {row['sex']}", []).append(meds[row["person"]][0])
    for name, paths in groups.items():
        if len(paths) >= _MIN_GROUP_SIZE:
            found = [
                face
                for path in paths
                if (face := extract_portrait(extractor, LazyImage(path.read_bytes(), color=True), limits))
            ]
            templates = model.encode([face.crop for face in found])
            outcomes = []
            for first, second in zip(*np.triu_indices(len(found), 1), strict=True):
                condition = measure_shared_condition(model, found[first].capture, found[second].capture)
                threshold = calibrator.compute_verification_threshold(DEFAULT_COMPARE_FMR, 1, condition)
                crops = [found[first].crop, found[second].crop]
                distance = measure_pair_distance(model, crops, templates[[first, second]], threshold)
                outcomes.append("match" if distance <= threshold else "beyond the threshold")
            faces.print_outcomes(f"MEDS non-mated, {name}", outcomes, "match")


def main() -> None:
    parser = faces.create_parser(__doc__)
    parser.add_argument("--engine", default="neural", choices=["mslbp", "neural"])
    parser.add_argument("--detector", default="yunet")
    arguments = parser.parse_args()
    settings = {"detector": arguments.detector, "model_dir": arguments.models}
    faces.print_header("Pairs", "Matched", "The rest")
    with tempfile.TemporaryDirectory() as directory, Server(Path(directory, "data"), **settings) as server:
        measure_cards(server, arguments.engine, faces.read_dataset(arguments.faces / "london"))
        pairs = [
            pair for photos in faces.read_dataset(arguments.faces / "meds").values() for pair in combinations(photos, 2)
        ]
        outcomes = [compare(server, arguments.engine, *map(Path.read_bytes, pair[::-1])) for pair in pairs]
        faces.print_outcomes("MEDS mated", outcomes, "match")
    measure_non_mated_pairs(arguments.engine, arguments.faces, Settings(**settings))


if __name__ == "__main__":
    main()
