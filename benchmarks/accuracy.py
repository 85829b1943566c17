"""Rank-1 identification rate over HTTP.

Each person's first photo is enrolled. A failure to detect or to enroll counts as a miss.
"""

import tempfile
from pathlib import Path

from benchmarks import faces
from tests.support.servers import CollectionClient, Server

DATASET_NAMES = ("orl", "london", "yaleb", "meds", "lfw-test")
CROPPED_DATASET_NAME = "yaleb"  # Its images are face crops, so detection is skipped.
RETRAINING_CASES = (("yaleb", 6, "mslbp"), ("london", 1, "1dlbp"), ("orl", 5, "1dlbp"))  # Dataset, photos, engine.


def enroll_gallery(
    server: Server, dataset: faces.Dataset, dataset_name: str, photos_per_person: int = 1, engine: str = "mslbp"
) -> CollectionClient:
    collection = server.create_collection(engine=engine)
    for person, person_photos in dataset.items():
        for photo in person_photos[:photos_per_person]:
            faces.try_enroll(collection, person, photo, cropped=dataset_name == CROPPED_DATASET_NAME)
    return collection


def measure_rank1(
    collection: CollectionClient, dataset: faces.Dataset, dataset_name: str, photos_per_person: int = 1
) -> float:
    def is_rank1_hit(person: str, photo: Path) -> bool:
        detected_faces = collection.identify(photo, top_k=1, cropped=dataset_name == CROPPED_DATASET_NAME)["faces"]
        return bool(detected_faces) and detected_faces[0]["candidates"][0]["person"] == person

    results = [
        is_rank1_hit(person, photo)
        for person, person_photos in dataset.items()
        for photo in person_photos[photos_per_person:]
    ]
    return 100 * sum(results) / len(results)


def main() -> None:
    parser = faces.create_parser(__doc__)
    parser.add_argument("--neural-model", default="sface")
    arguments = parser.parse_args()
    datasets = {dataset_name: faces.read_dataset(arguments.faces / dataset_name) for dataset_name in DATASET_NAMES}
    with tempfile.TemporaryDirectory() as temporary_directory:
        settings = {"model_dir": arguments.models, "neural_model": arguments.neural_model}
        with (
            Server(Path(temporary_directory, "data"), detector="haar", **settings) as haar,
            Server(Path(temporary_directory, "data"), detector="yunet", **settings) as yunet,
        ):
            faces.print_header("Engine", "Enrolled with", "Searched with", *DATASET_NAMES)
            servers = {"cascade": haar, "YuNet": yunet}
            for enrollment_detector, server in servers.items():
                galleries = {
                    dataset_name: enroll_gallery(server, datasets[dataset_name], dataset_name)
                    for dataset_name in DATASET_NAMES
                }
                for search_detector, search_server in servers.items():
                    search_collections = {
                        dataset_name: CollectionClient(search_server.http, galleries[dataset_name].name)
                        for dataset_name in DATASET_NAMES
                    }
                    faces.print_rows(
                        [
                            "mslbp",
                            enrollment_detector,
                            search_detector,
                            *(
                                measure_rank1(search_collections[dataset_name], datasets[dataset_name], dataset_name)
                                for dataset_name in DATASET_NAMES
                            ),
                        ]
                    )
                for collection in galleries.values():
                    collection.run_job("retrain", engine="neural")
                migrated_rates = (
                    measure_rank1(galleries[dataset_name], datasets[dataset_name], dataset_name)
                    for dataset_name in DATASET_NAMES
                )
                faces.print_rows(["mslbp, then neural", enrollment_detector, enrollment_detector, *migrated_rates])
                direct_rates = (
                    measure_rank1(
                        enroll_gallery(server, datasets[dataset_name], dataset_name, engine="neural"),
                        datasets[dataset_name],
                        dataset_name,
                    )
                    for dataset_name in DATASET_NAMES
                )
                faces.print_rows(["neural", enrollment_detector, enrollment_detector, *direct_rates])

            faces.print_header("Set", "Photos enrolled", "Starter", "Retrained to", "Activated", "Retrained")
            for dataset_name, photos_per_person, engine in RETRAINING_CASES:
                collection = enroll_gallery(haar, datasets[dataset_name], dataset_name, photos_per_person)
                starter_rate = measure_rank1(collection, datasets[dataset_name], dataset_name, photos_per_person)
                is_activated = collection.run_job("retrain", engine=engine)["result"]["activated"]
                faces.print_rows(
                    [
                        dataset_name,
                        photos_per_person,
                        starter_rate,
                        engine,
                        is_activated,
                        measure_rank1(collection, datasets[dataset_name], dataset_name, photos_per_person),
                    ]
                )


if __name__ == "__main__":
    main()
