"""Sustained load: a bulk import, concurrent enrollments, memory over many photos, and searches during retraining."""

import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks import faces, load, scenes
from tests.support.servers import CollectionClient, PostgresServer, Server

IMAGE_SIZES = [(320, 240)] * 30 + [(640, 480)] * 40 + [(1280, 720)] * 20 + [(1920, 1080)] * 8 + [(4000, 3000)] * 2
MAX_SIZE_JITTER_PIXELS = 60
ENROLLMENT_CLIENT_COUNT = 16
ENROLLMENT_COUNT = 6000
SEARCH_CLIENT_COUNT = 4
MEMORY_ROUND_COUNT = 10
SEARCHES_PER_ROUND = 1000
RETRAINING_FACE_COUNT = 10_000
SEARCH_INTERVAL_SECONDS = 0.02
ENROLLMENT_INTERVAL_SECONDS = 0.2
IDLE_MEASUREMENT_SECONDS = 3


def measure_concurrent_enrollment(collection: CollectionClient, photos: list[Path]) -> None:
    def enroll_photo(photo: Path) -> int:
        return int(collection.post_image("enroll", photo, person=photo.parent.name, force=True).status_code)

    start_time = time.perf_counter()
    with ThreadPoolExecutor(ENROLLMENT_CLIENT_COUNT) as executor:
        statuses = Counter(executor.map(enroll_photo, photos))
    duration_seconds = time.perf_counter() - start_time
    summary = f"{len(photos)} enrollments from {ENROLLMENT_CLIENT_COUNT} clients in {duration_seconds:.0f} s"
    print(f"{summary}: {dict(statuses)}", flush=True)
    assert collection.get_json()["faces"] == statuses[201]


def measure_bulk_import(server: Server, directory: Path, photo_count: int) -> None:
    collection, start_time = server.create_collection(), time.perf_counter()
    command = [sys.executable, "-m", "mien", "import", directory, "--pick", "central", "--force", "-c", collection.name]
    subprocess.run(
        [*command, "--report", server.data_directory / "rejected.csv"], env=server.environment, capture_output=True
    )
    rate, detector = (
        photo_count / (time.perf_counter() - start_time),
        server.http.get("/health/ready").json()["detector"],
    )
    print(
        f"mien import with {detector}: {collection.get_json()['faces']} of {photo_count} enrolled, {rate:.0f}/s",
        flush=True,
    )


def measure_memory(server: Server, collection: CollectionClient, london_paths: list[Path]) -> None:
    rng = np.random.default_rng(0)
    # Random sizes expose any cache that grows with the number of distinct image sizes.
    sizes = [
        (width + int(rng.integers(MAX_SIZE_JITTER_PIXELS)), height + int(rng.integers(MAX_SIZE_JITTER_PIXELS)))
        for width, height in IMAGE_SIZES * 3
    ]
    photos = [scenes.render_portrait(photo, rng, size) for photo, size in zip(cycle(london_paths), sizes, strict=False)]
    memory_readings_mb = []
    with ThreadPoolExecutor(SEARCH_CLIENT_COUNT) as executor:
        for round_index in range(MEMORY_ROUND_COUNT):
            list(executor.map(collection.identify, random.Random(round_index).choices(photos, k=SEARCHES_PER_ROUND)))
            memory_readings_mb.append(round(load.read_memory_mb(server.process.pid)))
    print(f"Memory in MB after each {SEARCHES_PER_ROUND:,} photos of mixed sizes: {memory_readings_mb}", flush=True)


def measure_retraining(collection: CollectionClient, london_paths: list[Path]) -> None:
    rng, latencies_ms, is_finished = np.random.default_rng(0), [], threading.Event()
    photos = [scenes.render_portrait(photo, rng) for photo in london_paths]

    def search_until_finished() -> None:
        for photo in cycle(photos):
            latencies_ms.append(load.measure_median_ms(lambda photo=photo: collection.identify(photo), 1))
            if is_finished.wait(SEARCH_INTERVAL_SECONDS):
                return

    def enroll_until_finished() -> int:
        for index, photo in enumerate(cycle(photos)):
            collection.enroll(f"steady-{index}", photo)
            if is_finished.wait(ENROLLMENT_INTERVAL_SECONDS):
                return index + 1
        raise AssertionError("`photos` is empty.")

    def measure_idle_latency_ms() -> float:
        latencies_ms.clear()
        time.sleep(IDLE_MEASUREMENT_SECONDS)
        return median(latencies_ms)

    jobs = [("retrain", {"engine": engine, "force": True}) for engine in ("mslbp", "mslbp-paper", "1dlbp", "neural")]
    initial_face_count = collection.get_json()["faces"]
    faces.print_header(f"{initial_face_count:,} faces, under traffic", "Seconds", "Identify before, ms", "During")
    with ThreadPoolExecutor() as executor:
        search_future, enrollment_future = (
            executor.submit(search_until_finished),
            executor.submit(enroll_until_finished),
        )
        try:
            for action, request in [*jobs, ("models/1/activate", {})]:
                idle_latency_ms, start_time = measure_idle_latency_ms(), time.perf_counter()
                latencies_ms.clear()
                assert collection.run_job(action, **request)["result"]["activated"]
                faces.print_rows(
                    [
                        request.get("engine", "Roll back"),
                        time.perf_counter() - start_time,
                        idle_latency_ms,
                        median(latencies_ms),
                    ]
                )
        finally:
            is_finished.set()
    search_future.result()  # It raises if any request failed.
    assert collection.get_json()["faces"] == initial_face_count + enrollment_future.result()


def main() -> None:
    parser = faces.create_parser(__doc__)
    parser.add_argument(
        "--postgres", action="store_true", help="use a temporary PostgreSQL from POSTGRES_BIN, not SQLite"
    )
    arguments = parser.parse_args()
    lfw_paths = [photo for photos in faces.read_dataset(arguments.faces / "lfw-train").values() for photo in photos]
    london_paths = [photos[0] for photos in faces.read_dataset(arguments.faces / "london").values()]
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()), "data")
        url = (
            stack.enter_context(PostgresServer(os.environ["POSTGRES_BIN"])).create_database()
            if arguments.postgres
            else None
        )
        settings = {"detector": "auto", "model_dir": arguments.models, "neural_model": "mobilefacenet"}
        server = stack.enter_context(Server(directory, database_url=url, **settings))
        collection = CollectionClient(server.http)
        measure_bulk_import(server, arguments.faces / "lfw-train", len(lfw_paths))
        measure_concurrent_enrollment(collection, lfw_paths[:ENROLLMENT_COUNT])
        measure_memory(server, collection, london_paths)
        for photo in reversed(lfw_paths):
            response = collection.post_image("enroll", photo, person=f"more-{photo.parent.name}", force=True)
            if response.json().get("face_id", 0) > RETRAINING_FACE_COUNT:
                break
        measure_retraining(collection, london_paths)


if __name__ == "__main__":
    main()
