"""Startup time, memory, and read and write latency in synthetic galleries of up to a million faces."""

import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from itertools import count, cycle
from pathlib import Path

import numpy as np

from benchmarks import faces, load, scenes, synthetic
from tests.support.servers import CollectionClient, Server

DEFAULT_GALLERY_SIZES = (0, 10_000, 100_000, 1_000_000)
REPEAT_COUNT = 21


def measure_routes(server: Server, photos: list[bytes]) -> dict[str, float]:
    collection, http, id_counter, photo_cycle = CollectionClient(server.http), server.http, count(), cycle(photos)
    collection.enroll("known", photos[0])
    enrolled_ids: list[str] = []

    def enroll_person() -> None:
        enrolled_ids.append(f"new-{next(id_counter)}")
        collection.enroll(enrolled_ids[-1], next(photo_cycle))

    def follow_with_search(write: Callable[[], object]) -> Callable[[], object]:
        return lambda: (write(), collection.identify(next(photo_cycle)))

    def erase_person() -> None:
        http.delete(f"{collection.path}/people/{enrolled_ids.pop()}").raise_for_status()

    def merge_person() -> None:
        http.patch(
            f"{collection.path}/people/{enrolled_ids.pop()}", json={"person": "known", "merge": True}
        ).raise_for_status()

    operations: dict[str, Callable[[], object]] = {
        "identify": lambda: collection.identify(next(photo_cycle)),
        "verify": lambda: collection.post_image("verify", next(photo_cycle), person="known").raise_for_status(),
        "enroll": enroll_person,
        "erase": erase_person,
        "enroll, then identify": follow_with_search(enroll_person),
        "erase, then identify": follow_with_search(erase_person),
        "enroll, then merge": lambda: (enroll_person(), merge_person()),
        "read the collection": collection.get_json,
        "list 100 people": lambda: collection.get_json("/people"),
        "list 100 faces": lambda: collection.get_json("/faces"),
        "change the target": lambda: http.patch(collection.path, json={"target_fpir": 0.01}).raise_for_status(),
    }
    return {f"{name}, ms": load.measure_median_ms(operation, REPEAT_COUNT) for name, operation in operations.items()}


def main() -> None:
    parser = faces.create_parser(__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=DEFAULT_GALLERY_SIZES)
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    london_paths = [photos[0] for photos in faces.read_dataset(arguments.faces / "london").values()]
    photos = [scenes.render_portrait(photo, rng) for photo in london_paths]
    results: dict[str, dict[int, float]] = defaultdict(dict)
    templates, _ = synthetic.encode_reference_faces(arguments.faces)
    for size in arguments.sizes:
        with tempfile.TemporaryDirectory() as temporary_directory:
            with Server(Path(temporary_directory, "data"), detector="auto", model_dir=arguments.models) as server:
                pass
            if size:
                with server.open_database() as database:
                    synthetic.insert_people(database, "default", size, templates)
            start_time = time.perf_counter()
            with server:
                measurements = {
                    "start to ready, s": time.perf_counter() - start_time,
                    "memory, MB": load.read_memory_mb(server.process.pid),
                }
                measurements |= measure_routes(server, photos)
            for name, value in measurements.items():
                results[name][size] = value
    faces.print_header("Faces", *(f"{size:,}" for size in arguments.sizes))
    for name, values in results.items():
        decimal_count = 2 if name.endswith(", s") else 0 if name.endswith("MB") else 1
        faces.print_rows([name, *(f"{values[size]:.{decimal_count}f}" for size in arguments.sizes)])
    help_latency_ms = load.measure_median_ms(lambda: subprocess.check_output([sys.executable, "-m", "mien", "--help"]))
    print(f"\n`mien --help`: {help_latency_ms:.0f} ms")


if __name__ == "__main__":
    main()
