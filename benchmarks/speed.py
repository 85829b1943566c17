"""Identify latency and throughput of Mien and its peers, with 1,000 people enrolled. Run it on an idle machine."""

import io
import json
import os
import subprocess
import sys
import tempfile
import time
import venv
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import batched
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmarks import faces, load, scenes, synthetic
from mien.matching.distance import Metric, Templates
from mien.matching.index import FlatIndex
from mien.matching.top_k import TemplateBatch
from tests.support.servers import CollectionClient, Server

BENCHMARKS_DIRECTORY = Path(__file__).parent
PERSON_COUNT = 1000
ROUND_COUNT = 10  # Interleaved rounds spread any drift in machine speed evenly over the targets.
CORE_COUNT = os.process_cpu_count() or 1
CLIENT_COUNT = 8
THROUGHPUT_ROUND_SECONDS = 1
TOP_K = 5
INDEX_BATCH_COUNT, INDEX_BATCH_SIZE = 20, 50_000
LARGE_PHOTO_SIZE = (4000, 3000)
LARGE_PHOTO_NOISE_STD = 5
LATENCY_ROUND_COUNT, PHOTOS_PER_ROUND, SEARCHES_PER_WRITE = 30, 20, 5
_FAISS_SPIN_SECONDS = 0.2
_MAX_JPEG_REDUCTION = 8


class Target(NamedTuple):
    server: Server
    collection: str = "default"
    is_mien: bool = False


def install_peer_environment(directory: Path) -> Path:
    if not (directory / "installed").exists():
        venv.create(directory, with_pip=True)
        subprocess.run(
            [directory / "bin/pip", "install", "--quiet", "-r", BENCHMARKS_DIRECTORY / "peers.txt"], check=True
        )
        (directory / "installed").touch()
    return directory / "bin/python"


def create_peer_server(
    python: Path,
    temporary_directory: Path,
    model_directory: Path,
    authorization: str,
    pipeline: str,
    thread_count: int = 1,
    workers: int = 1,
    min_face_size: int = 0,
) -> Server:
    server = Server(temporary_directory / pipeline)
    options = [
        "--factory",
        "--app-dir",
        str(BENCHMARKS_DIRECTORY),
        "--port",
        str(server.port),
        "--workers",
        str(workers),
        "--no-access-log",
    ]
    server.command = [str(python), "-m", "uvicorn", "peers:create_app", *options, "--timeout-worker-healthcheck", "60"]
    server.environment |= {
        "PEER": pipeline,
        "PEER_THREADS": str(thread_count),
        "PEER_MODELS": str(model_directory),
        "PEER_KEY": authorization,
        "PEER_GALLERY": str(temporary_directory / "gallery.txt"),
        "PEER_SMALLEST": str(min_face_size),
        "OPENBLAS_NUM_THREADS": "1",
    }
    return server


def measure_latencies(
    targets: dict[str, Target], render_photos: Callable[[], list[bytes]], authorization: str, **form: str
) -> dict[str, tuple[float, float, float]]:
    """Return each target's median and 95th percentile latency in milliseconds, and its mean faces per photo.

    Each round has new photos. Mien commits a write between searches, which empties its read cache.
    """
    latencies_ms, face_counts = defaultdict(list), defaultdict(list)
    for round_index in range(LATENCY_ROUND_COUNT + 1):
        photos = render_photos()
        for name, (server, collection, is_mien) in targets.items():
            path = f"/v1/collections/{collection}"
            for group in batched(photos, SEARCHES_PER_WRITE, strict=False):
                if is_mien:
                    server.http.post(f"{path}/people", json={"person": str(time.time_ns())}).raise_for_status()
                requests = [load.build_request(photo, authorization, f"{path}/identify", **form) for photo in group]
                durations_ms, responses = load.send_sequentially(server.port, requests)
                latencies_ms[name] += durations_ms if round_index else []  # Round 0 warms up.
                face_counts[name] += [len(json.loads(response)["faces"]) for response in responses]
    return {
        name: (median(latencies_ms[name]), float(np.percentile(latencies_ms[name], 95)), float(mean(face_counts[name])))
        for name in targets
    }


def print_latencies(title: str, measurements: dict[str, tuple[float, float, float]]) -> None:
    faces.print_header(title, "Median ms", "95th percentile", "Faces per photo")
    for name, values in measurements.items():
        faces.print_row(name, *(f"{value:.2f}" for value in values))


def measure_index_search(python: Path, temporary_directory: Path, reference_templates: Templates) -> None:
    templates = np.concatenate(
        [
            synthetic.sample_templates(reference_templates, INDEX_BATCH_SIZE, np.random.default_rng(seed))
            for seed in range(INDEX_BATCH_COUNT)
        ]
    )
    index = FlatIndex(Metric.L1, templates.shape[1])
    index.add_templates(TemplateBatch(np.arange(len(templates)), np.arange(len(templates)), templates))
    partitions_by_chunk = [np.array_split(chunk.templates.view(np.uint64), CORE_COUNT) for chunk in index._chunks]
    np.save(temporary_directory / "templates.npy", templates)

    def read_partition(partition_index: int) -> object:
        return [partitions[partition_index].max() for partitions in partitions_by_chunk]

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [python, BENCHMARKS_DIRECTORY / "peers.py", temporary_directory / "templates.npy"]
    with ThreadPoolExecutor(CORE_COUNT) as executor, subprocess.Popen(command, **pipes) as faiss_process:
        operations = {
            "Mien": lambda: index.search(reference_templates[:1], TOP_K),
            f"A plain read of the same memory, on {CORE_COUNT} threads": lambda: list(
                executor.map(read_partition, range(CORE_COUNT))
            ),
            "A plain read of the same memory, on 1 thread": lambda: list(map(read_partition, range(CORE_COUNT))),
        }
        rounds = []
        for _ in range(ROUND_COUNT):
            print(file=faiss_process.stdin, flush=True)
            faiss_latencies_ms = [float(field) for field in faiss_process.stdout.readline().split()]
            time.sleep(_FAISS_SPIN_SECONDS)  # faiss's OpenMP threads busy-wait after a search.
            rounds.append([*map(load.measure_median_ms, operations.values()), *faiss_latencies_ms])
    names = (*operations, "faiss, flat L1", "faiss, flat L2", "faiss, 8-bit scalar quantizer")
    faces.print_header("Searching a million synthetic templates", "ms")
    faces.print_rows(
        *([name, float(median_ms)] for name, median_ms in zip(names, np.median(rounds, axis=0), strict=True))
    )


def measure_throughputs(servers: list[Server], requests: list[bytes]) -> list[int]:
    with ExitStack() as stack:
        ports = [stack.enter_context(server).port for server in servers]
        rounds = [
            [load.measure_throughput(port, requests, CLIENT_COUNT, THROUGHPUT_ROUND_SECONDS) for port in ports]
            for _ in range(ROUND_COUNT + 1)
        ]
    return [round(rate) for rate in np.median(rounds[1:], axis=0)]


def main() -> None:
    parser = faces.create_parser(__doc__)
    parser.add_argument(
        "--peers", type=Path, help="a directory that caches the peers' virtual environment between runs"
    )
    parser.add_argument("--latency-only", action="store_true", help="stop after the two 640x480 tables")
    arguments = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # For the peers.
    rng = np.random.default_rng(0)
    london_paths = [photos[1] for photos in faces.read_dataset(arguments.faces / "london").values()]
    gallery_paths = [photos[0] for photos in faces.read_dataset(arguments.faces / "lfw-train").values()][:PERSON_COUNT]

    def render_portraits() -> list[bytes]:
        return [scenes.render_cluttered_scene(path, rng) for path in rng.choice(london_paths, PHOTOS_PER_ROUND)]

    with ExitStack() as stack:
        temporary_directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        python = install_peer_environment(arguments.peers or temporary_directory / "peers")
        (temporary_directory / "gallery.txt").write_text("\n".join(map(str, gallery_paths)))

        def create_server(detector: str, workers: int = 1, network: str = "sface") -> Server:
            settings = {"detector": detector, "model_dir": arguments.models, "neural_model": network}
            return Server(temporary_directory / "data", workers=workers, **settings)

        yunet = stack.enter_context(create_server("yunet"))
        haar = stack.enter_context(create_server("haar", network="mobilefacenet"))
        yunet.create_collection("sface", engine="neural")
        haar.create_collection("mobilefacenet", engine="neural")
        for name in ("default", "sface", "mobilefacenet"):
            for photo in gallery_paths:
                faces.try_enroll(CollectionClient(yunet.http, name), photo.parent.name, photo)
        authorization = yunet.create_key_headers("identify")["Authorization"]  # A stored key, which costs a query.

        def create_peer(name: str, **options: int) -> Server:
            return create_peer_server(python, temporary_directory, arguments.models, authorization, name, **options)

        peers = {
            "YuNet + MobileFaceNet + faiss": {"name": "mobilefacenet"},
            "YuNet + FaceRecognizerSF + faiss": {"name": "sface"},
            "Haar + LBPH, large faces only": {"name": "lbph", "min_face_size": 40},
        }
        targets = {"mslbp": Target(yunet, is_mien=True), "mslbp, Haar": Target(haar, is_mien=True)}
        targets |= {f"neural, {name}": Target(yunet, name, is_mien=True) for name in ("sface", "mobilefacenet")}
        for name, options in peers.items():
            targets[name] = Target(stack.enter_context(create_peer(**options)))
            targets[f"{name}, {CORE_COUNT} threads"] = Target(
                stack.enter_context(create_peer(**options, thread_count=CORE_COUNT))
            )
        print_latencies("One face", measure_latencies(targets, render_portraits, authorization))

        targets = {name: target for name, target in targets.items() if name.startswith(("mslbp", "YuNet + Mobile"))}

        def render_empty_scenes() -> list[bytes]:
            return [scenes.render_cluttered_scene(None, rng) for _ in range(PHOTOS_PER_ROUND)]

        print_latencies("No face", measure_latencies(targets, render_empty_scenes, authorization))
        if arguments.latency_only:
            return

        large_photos = [
            scenes.render_portrait(path, rng, LARGE_PHOTO_SIZE, LARGE_PHOTO_NOISE_STD) for path in london_paths[:4]
        ]
        decode_ms = median(load.measure_median_ms(partial(_decode_reduced, photo), 5) for photo in large_photos)
        title = f"12 MP, {mean(map(len, large_photos)) / 1e6:.1f} MB; a reduced decode alone takes {decode_ms:.1f} ms"
        print_latencies(title, measure_latencies(targets, lambda: large_photos, authorization))
        groups = [scenes.render_group(london_paths[offset:], rng) for offset in (0, 20, 40)]
        targets = {name: target for name, target in targets.items() if target.is_mien}  # A peer identifies one face.
        print_latencies("Twenty faces", measure_latencies(targets, lambda: groups, authorization, max_faces="20"))

        faces.print_header(f"{CLIENT_COUNT} clients", "Requests/s, 1 process", f"{CORE_COUNT} processes")
        server_factories = {"mslbp": partial(create_server, "yunet")}
        server_factories |= {name: partial(create_peer, **options) for name, options in peers.items()}
        requests = [load.build_request(photo, authorization) for photo in render_portraits()]
        rates = [
            measure_throughputs([factory(workers=worker_count) for factory in server_factories.values()], requests)
            for worker_count in (1, CORE_COUNT)
        ]
        faces.print_rows(*map(list, zip(server_factories, *rates, strict=True)))

        measure_index_search(python, temporary_directory, synthetic.read_stored_faces(yunet, "default")[0])
    print(f"\nPython {sys.version.split()[0]}, {CORE_COUNT} cores")


def _decode_reduced(photo: bytes) -> None:
    image = Image.open(io.BytesIO(photo))
    image.draft("RGB", (image.width // _MAX_JPEG_REDUCTION, image.height // _MAX_JPEG_REDUCTION))
    image.load()


if __name__ == "__main__":
    main()
