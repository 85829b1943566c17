"""How often `enroll` answers `face_mismatch` for a wrong face and for a right one under an existing id, over HTTP.

Each person's photos are enrolled in order of file name. Before each photo after the first, photos of other people are
sent under the same id, and erased if they are accepted. Photos that fail detection or quality checks are not counted.
"""

import random
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import mean

from benchmarks import faces
from tests.support.servers import CollectionClient, Server

DATASET_NAMES = ("london", "orl")
_WRONG_PHOTOS_PER_PERSON = 9
_MISMATCH_STATUS = 409

type Refusals = dict[int, list[bool]]  # Whether each attempt was refused, by the person's face count at the time.


def measure_refusals(collection: CollectionClient, dataset: faces.Dataset) -> tuple[Refusals, Refusals]:
    """Return the attempts with wrong faces and those with right faces."""
    wrong: Refusals = defaultdict(list)
    right: Refusals = defaultdict(list)
    rng = random.Random(0)
    for person, photos in dataset.items():
        other_photos = [photo for other, paths in dataset.items() if other != person for photo in paths]
        face_count = 0
        for photo in photos:
            wrong_count = max(1, _WRONG_PHOTOS_PER_PERSON // (len(photos) - 1)) if face_count else 0
            for other_photo in rng.sample(other_photos, wrong_count):
                response = collection.post_image("enroll", other_photo, person=person, pick="central")
                if response.is_success:
                    collection.http.delete(f"{collection.path}/faces/{response.json()['face_id']}").raise_for_status()
                if response.is_success or response.status_code == _MISMATCH_STATUS:
                    wrong[face_count].append(not response.is_success)
            response = collection.post_image("enroll", photo, person=person, pick="central")
            if face_count and (response.is_success or response.status_code == _MISMATCH_STATUS):
                right[face_count].append(not response.is_success)
            face_count += response.is_success
    return wrong, right


def summarize_refusals(refusals: Refusals, face_count: int | None) -> list[object]:
    """Return the number of attempts at `face_count`, or at any if it is None, and the percentage refused."""
    attempts = [
        is_refused for count, values in refusals.items() if face_count in (count, None) for is_refused in values
    ]
    return [len(attempts), 100 * float(mean(attempts))]


def main() -> None:
    parser = faces.create_parser(__doc__)
    parser.add_argument("--engine", default="mslbp", choices=["mslbp", "neural"])
    parser.add_argument("--neural-model", default="sface")
    parser.add_argument("--detector", default="haar")
    arguments = parser.parse_args()
    settings = {"detector": arguments.detector, "model_dir": arguments.models, "neural_model": arguments.neural_model}
    faces.print_header("Set", "Faces enrolled", "Wrong faces", "Refused", "Right faces", "Refused")
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        Server(Path(temporary_directory, "data"), **settings) as server,
    ):
        for dataset_name in DATASET_NAMES:
            dataset = faces.read_dataset(arguments.faces / dataset_name)
            wrong, right = measure_refusals(server.create_collection(engine=arguments.engine), dataset)
            for face_count in (1, None) if len(right) > 1 else (1,):
                cells = [*summarize_refusals(wrong, face_count), *summarize_refusals(right, face_count)]
                faces.print_row(dataset_name, face_count or "Any number", *cells)


if __name__ == "__main__":
    main()
