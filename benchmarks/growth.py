"""Latency of every route and command, the client and the console, at a baseline size and at ten times that size.

The baseline has 10,000 synthetic faces, 10 collections, 100 keys and one person with 100 faces.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, cycle
from pathlib import Path
from uuid import UUID

import numpy as np
from playwright.sync_api import sync_playwright
from sqlalchemy import select

from benchmarks import faces, load, scenes, synthetic
from mien import Client
from mien.store import tables
from tests.support.servers import ADMIN_KEY, CollectionClient, Server

type Timings = Iterator[tuple[str, float]]

REPEAT_COUNT = 9
SCALE_FACTORS = (1, 10)
BASELINE_FACE_COUNT = 10_000
BASELINE_COLLECTION_COUNT = 10
BASELINE_KEY_COUNT = 100
BASELINE_FACES_PER_PERSON = 100
BASELINE_IMPORT_PERSON_COUNT = 50
_ENROLLMENT_BATCH_SIZE = 10
_VACUUM_POLL_SECONDS = 0.05
_COMPREFACE_PREFIX = "/api/v1/recognition"


class GrowthBenchmark:
    """Measures one server whose data is `scale_factor` times the baseline size."""

    def __init__(self, server: Server, datasets_directory: Path, scale_factor: int) -> None:
        self.server = server
        self.datasets_directory = datasets_directory
        self.scale_factor = scale_factor
        self.working_directory = server.data_directory.parent
        self.collection = CollectionClient(server.http)
        self.london_paths = [photos[0] for photos in faces.read_dataset(datasets_directory / "london").values()]
        rng = np.random.default_rng(0)
        self.photos = [scenes.render_portrait(photo, rng) for photo in self.london_paths]
        self.group_photo = scenes.render_group(self.london_paths, rng)
        self._id_counter = count()

    def generate_id(self) -> str:
        return f"new-{next(self._id_counter)}"

    def generate_unique_photos(self, face_count: int) -> list[bytes]:
        """Return copies of one photo. Each has different trailing bytes, so the server does not deduplicate them."""
        return [self.photos[0] + self.generate_id().encode() for _ in range(face_count)]

    def enroll_batch(self, person: str, photos: list[bytes]) -> list[int]:
        form = {"people": json.dumps([{"person": person}] * len(photos))}
        files = [("image", photo) for photo in photos]
        response = self.server.http.post(
            f"{self.collection.path}/enroll-many", files=files, data=form
        ).raise_for_status()
        return [result["face_id"] for result in response.json()["results"]]

    def enroll_faces(self, person: str, face_count: int) -> list[int]:
        return [
            face_id
            for _ in range(face_count // _ENROLLMENT_BATCH_SIZE)
            for face_id in self.enroll_batch(person, self.generate_unique_photos(_ENROLLMENT_BATCH_SIZE))
        ]

    def measure_route(self, route: str, *request_values: dict[str, object], **options: object) -> tuple[str, float]:
        """Time a route. Each of `request_values` has one request's path parameters, and optionally its `json` body."""
        (method, path), value_cycle = route.split()[:2], cycle(request_values or [{}])

        def send_request() -> None:
            values = next(value_cycle)
            prefix = self.collection.admin_path if "admin:" in path else self.collection.path
            url = path.replace("…", prefix).format(**values)
            response = self.server.http.request(method, url.removeprefix("admin:"), json=values.get("json"), **options)
            response.raise_for_status()

        repeat_count = len(request_values) if len(request_values) > 1 else REPEAT_COUNT
        return f"`{route.replace('admin:', '')}`", load.measure_median_ms(send_request, repeat_count)

    def measure_once(self, name: str, operation: Callable[[], object]) -> tuple[str, float]:
        return name, load.measure_median_ms(operation, 1)

    def measure_command(self, *command_arguments: object, note: str = "") -> tuple[str, float]:
        command_line = [sys.executable, "-m", "mien", *map(str, command_arguments)]
        name = " ".join(
            argument for argument in command_arguments[:2] if isinstance(argument, str) and not argument.startswith("-")
        )
        options = {"env": self.server.environment, "cwd": self.working_directory, "capture_output": True}

        def run_command() -> None:
            result = subprocess.run(command_line, **options)
            # An import exits with 1, because a few of LFW's photos are rejected.
            expected_statuses = (0, 1) if command_arguments[0] == "import" else (0,)
            assert result.returncode in expected_statuses, result.stderr

        return self.measure_once(f"`mien {name}`{note}", run_command)


def measure_photo_routes(benchmark: GrowthBenchmark) -> Timings:
    scale_factor, files = benchmark.scale_factor, {"image": benchmark.photos[0]}
    yield benchmark.measure_route("POST …/identify (top_k of 10, 100)", files=files, data={"top_k": 10 * scale_factor})
    yield benchmark.measure_route(
        "POST …/identify (2, 20 faces)", files={"image": benchmark.group_photo}, data={"max_faces": 2 * scale_factor}
    )
    yield benchmark.measure_route("POST …/verify", files=files, data={"person": "known"})
    yield (
        "`POST …/enroll`",
        load.measure_median_ms(
            lambda: benchmark.collection.enroll(benchmark.generate_id(), benchmark.photos[1]), REPEAT_COUNT
        ),
    )
    batch_latency_ms = load.measure_median_ms(
        lambda: benchmark.enroll_batch(benchmark.generate_id(), benchmark.generate_unique_photos(3 * scale_factor)),
        REPEAT_COUNT,
    )
    yield "`POST …/enroll-many (3, 30 photos)`", batch_latency_ms


def measure_record_routes(benchmark: GrowthBenchmark, face_id: int) -> Timings:
    for path in ("…", "…/people", "…/people?q=nobody", "…/people/known", "…/faces", "…/faces?person=known"):
        yield benchmark.measure_route(f"GET {path}")
    for path in ("…/faces/{face_id}", "…/faces/{face_id}/image", "admin:…/models", "admin:…/jobs", "/v1/collections"):
        yield benchmark.measure_route(f"GET {path}", {"face_id": face_id})
    for path in ("/v1/key", "/v1/admin/keys", "/v1/admin/audit", "/metrics", "/health/live", "/health/ready"):
        yield benchmark.measure_route(f"GET {path}")
    jobs = benchmark.server.http.get(f"{benchmark.collection.admin_path}/jobs").json()["items"]
    yield benchmark.measure_route("GET /v1/admin/jobs/{id}", *jobs)
    names = [benchmark.generate_id() for _ in range(REPEAT_COUNT)]
    yield benchmark.measure_route("POST …/people", *({"json": {"person": name}} for name in names))
    yield benchmark.measure_route(
        "PATCH …/people/{person}", *({"person": name, "json": {"person": f"{name}b"}} for name in names)
    )
    yield benchmark.measure_route("DELETE …/people/{person}", *({"person": f"{name}b"} for name in names))
    yield benchmark.measure_route(
        "DELETE …/faces/{face_id}",
        *({"face_id": face_id} for face_id in benchmark.enroll_faces(benchmark.generate_id(), 10)),
    )
    yield benchmark.measure_route("PATCH …", {"json": {"target_fpir": 0.01}})
    yield benchmark.measure_route("POST /v1/collections", *({"json": {"name": name}} for name in names))
    yield benchmark.measure_route("DELETE /v1/collections/{name}", *({"name": name} for name in names))
    yield benchmark.measure_route("POST /v1/admin/keys", {"json": {"role": "identify"}})
    yield benchmark.measure_route("DELETE /v1/admin/keys/{id}", *({"id": index + 1} for index in range(REPEAT_COUNT)))


def measure_compreface_routes(benchmark: GrowthBenchmark, face_id: int) -> Timings:
    files, path_values = {"file": benchmark.photos[0]}, {"id": UUID(int=face_id)}
    for path in ("recognize", "faces/{id}/verify"):
        yield benchmark.measure_route(f"POST {_COMPREFACE_PREFIX}/{path}", path_values, files=files)
    for path in ("faces", "faces/{id}/img", "subjects"):
        yield benchmark.measure_route(f"GET {_COMPREFACE_PREFIX}/{path}", path_values)
    names = [{"name": benchmark.generate_id()} for _ in range(REPEAT_COUNT)]
    yield benchmark.measure_route(
        f"POST {_COMPREFACE_PREFIX}/subjects", *({"json": {"subject": values["name"]}} for values in names)
    )
    yield benchmark.measure_route(f"POST {_COMPREFACE_PREFIX}/faces?subject={{name}}", *names, files=files)
    yield benchmark.measure_route(
        f"PUT {_COMPREFACE_PREFIX}/subjects/{{name}}",
        *(values | {"json": {"subject": values["name"] + "b"}} for values in names),
    )
    yield benchmark.measure_route(
        f"DELETE {_COMPREFACE_PREFIX}/subjects/{{name}}", *({"name": values["name"] + "b"} for values in names)
    )
    yield benchmark.measure_route(
        f"DELETE {_COMPREFACE_PREFIX}/faces/{{id}}",
        *({"id": UUID(int=face_id)} for face_id in benchmark.enroll_faces("a", 10)),
    )
    id_batches = [
        [str(UUID(int=face_id)) for face_id in benchmark.enroll_faces(name, 10 * benchmark.scale_factor)]
        for name in "bcde"
    ]
    yield benchmark.measure_route(
        f"POST {_COMPREFACE_PREFIX}/faces/delete (10, 100 faces)", *({"json": ids} for ids in id_batches[:2])
    )
    yield benchmark.measure_route(
        f"DELETE {_COMPREFACE_PREFIX}/faces?subject={{name}} (10, 100 faces)", {"name": "d"}, {"name": "e"}
    )


def measure_client(benchmark: GrowthBenchmark) -> Timings:
    with Client(benchmark.server.url, ADMIN_KEY) as mien:
        yield "Client, `identify`", load.measure_median_ms(lambda: mien.identify(benchmark.photos[0]), REPEAT_COUNT)
        yield (
            "Client, `enroll`",
            load.measure_median_ms(lambda: mien.enroll(benchmark.generate_id(), benchmark.photos[2]), REPEAT_COUNT),
        )
        yield benchmark.measure_once("Client, all of `people`", lambda: list(mien.people()))


def measure_console(benchmark: GrowthBenchmark) -> Timings:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(benchmark.server.url)
        page.get_by_label("API key").fill(ADMIN_KEY)
        page.keyboard.press("Enter")
        photo = {"name": "photo.jpg", "mimeType": "image/jpeg", "buffer": benchmark.photos[0]}

        def add_wait_for_selector(selector: str, action: Callable[[], object]) -> Callable[[], object]:
            # wait_for_function polls on every animation frame. Locator waits poll much less often.
            return lambda: (action(), page.wait_for_function("s => document.querySelector(s)", arg=selector))

        file_input = page.locator("input[type=file]")
        file_input.wait_for(state="attached")
        yield benchmark.measure_once(
            "Console, identify", add_wait_for_selector("article h2", lambda: file_input.set_input_files(photo))
        )
        for view, selector in (("people", "ul.people li:last-child img"), ("model", "table")):
            yield benchmark.measure_once(
                f"Console, {view}",
                add_wait_for_selector(selector, partial(page.goto, f"{benchmark.server.url}/#{view}")),
            )


def measure_commands(benchmark: GrowthBenchmark) -> Timings:
    scale_factor, photo = benchmark.scale_factor, benchmark.london_paths[0]
    archive = benchmark.working_directory / "archive.gz"
    yield benchmark.measure_command(
        "enroll", Path("one"), "--force", *benchmark.london_paths[: 5 * scale_factor], note=" (5, 50 photos)"
    )
    yield benchmark.measure_command("identify", *benchmark.london_paths[: 5 * scale_factor], note=" (5, 50 photos)")
    yield benchmark.measure_command("verify", Path("known"), photo)
    for command_arguments in ("people", "collections", "models", "keys", "audit", "keys first", "collections show"):
        yield benchmark.measure_command(*command_arguments.split())
    yield benchmark.measure_command("people", "show", "known")
    yield benchmark.measure_command("people", "rename", "one", "another")
    yield benchmark.measure_command("keys", "create", "--role", "identify")
    yield benchmark.measure_command("keys", "revoke", 50)
    yield benchmark.measure_command("collections", "create", "imported")
    yield benchmark.measure_command("collections", "set", "imported", "--target-fpir", 0.02)
    yield benchmark.measure_command("fetch-models", benchmark.working_directory / "models", note=", from a directory")
    yield benchmark.measure_command("people", "duplicates")
    yield benchmark.measure_command("retrain", "--force")
    # Restore rejects synthetic templates, which do not match their crops. Retraining has re-encoded the crops.
    yield benchmark.measure_command("export", archive)
    yield benchmark.measure_command("restore", archive, "--collection", "copy")
    yield benchmark.measure_command("models", "activate", 1)
    photo_directory = benchmark.working_directory / "photos"
    pairs = [
        (name, photos[:2])
        for name, photos in faces.read_dataset(benchmark.datasets_directory / "lfw-train").items()
        if len(photos) > 1
    ]
    for name, photos in pairs[: BASELINE_IMPORT_PERSON_COUNT * scale_factor]:
        (photo_directory / name).mkdir(parents=True)
        for photo_path in photos:
            shutil.copy(photo_path, photo_directory / name)
    yield benchmark.measure_command("evaluate", photo_directory, note=" (100, 1,000 photos)")
    yield benchmark.measure_command(
        "import", photo_directory, "-c", "imported", "--pick", "central", note=" (100, 1,000 photos)"
    )


def measure_erasing_commands(benchmark: GrowthBenchmark) -> Timings:
    # Erasing a person in model 2's training set would delete that model.
    yield benchmark.measure_command("models", "delete", 2)
    yield benchmark.measure_command("people", "erase", "known", "--yes")
    yield benchmark.measure_command("collections", "delete", "copy", "--yes")


def measure_vacuum(benchmark: GrowthBenchmark) -> Timings:
    """Measure write latency during the vacuum that follows an erasure."""
    benchmark.server.http.delete(
        f"{benchmark.collection.path}/faces/{benchmark.enroll_faces('erased', 10)[0]}"
    ).raise_for_status()
    write_latencies_ms = []
    with benchmark.server.open_database() as database, database.open_reader() as connection:
        while connection.scalar(select(tables.vacuum_requests.c.at)):
            write_latencies_ms.append(
                load.measure_median_ms(lambda: benchmark.server.http.patch(benchmark.collection.path, json={}), 1)
            )
            time.sleep(_VACUUM_POLL_SECONDS)
    yield "Maximum write latency during the vacuum after an erasure", max(write_latencies_ms)


def main() -> None:
    arguments = faces.create_parser(__doc__).parse_args()
    templates, crops = synthetic.encode_reference_faces(arguments.faces)
    rows = defaultdict(list)
    for scale_factor in SCALE_FACTORS:
        with tempfile.TemporaryDirectory() as temporary_directory:
            settings = {"detector": "auto", "model_dir": arguments.models, "neural_model": "mobilefacenet"}
            with Server(Path(temporary_directory, "data"), **settings) as server:
                with server.open_database() as database:
                    synthetic.insert_people(database, "default", BASELINE_FACE_COUNT * scale_factor, templates, crops)
                for _ in range(BASELINE_COLLECTION_COUNT * scale_factor - 1):
                    server.create_collection()
                for _ in range(BASELINE_KEY_COUNT * scale_factor):
                    server.create_key_headers("identify")
            with server:
                benchmark = GrowthBenchmark(server, arguments.faces, scale_factor)
                face_id = benchmark.enroll_faces("known", BASELINE_FACES_PER_PERSON * scale_factor)[0]
                # The stages that erase run last, so that their vacuums do not delay the others.
                stages = (
                    measure_vacuum(benchmark),
                    measure_photo_routes(benchmark),
                    measure_client(benchmark),
                    measure_console(benchmark),
                    measure_commands(benchmark),
                    measure_record_routes(benchmark, face_id),
                    measure_compreface_routes(benchmark, face_id),
                    measure_erasing_commands(benchmark),
                )
                for stage in stages:
                    for name, latency_ms in stage:
                        rows[name].append(latency_ms)
    faces.print_header("Milliseconds", "Baseline", "Ten times", "Ratio")
    faces.print_rows(
        *([name, baseline_ms, scaled_ms, scaled_ms / baseline_ms] for name, (baseline_ms, scaled_ms) in rows.items())
    )


if __name__ == "__main__":
    main()
