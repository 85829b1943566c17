"""Black-box access to Mien, and to the files in `data/` that release 0.1.0 wrote.

These tests must pass unchanged after any refactoring. They use `python -m mien`, HTTP, SQL and the public modules only.
"""

import base64
import gzip
import hashlib
import json
import lzma
import os
import secrets
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import closing, contextmanager, suppress
from io import BytesIO
from pathlib import Path

import httpx
import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from mien import Client

DATA_DIRECTORY = Path(__file__).parent / "data"
ADMIN_KEY = "admin-key-of-the-compatibility-tests"
JOB_TIMEOUT_SECONDS = 600
# Alignment rounds differently on each CPU, so a photo's crop and distances vary slightly.
# The template of a stored crop is compared byte for byte.
DISTANCE_TOLERANCE = 0.03


class ReleasedData:
    """Reads `data/`. The dumps and the archive hold a placeholder for the starter model, which is stored once."""

    directory = DATA_DIRECTORY

    def read_json(self, name):
        return json.loads((self.directory / name).read_text(encoding="utf-8"))

    def read_text(self, name):
        starter = lzma.decompress((self.directory / "starter.npz.xz").read_bytes())
        text = lzma.decompress((self.directory / f"{name}.xz").read_bytes()).decode()
        text = text.replace("<starter in hex>", starter.hex())
        return text.replace("<starter in base64>", base64.b64encode(starter).decode())

    def get_photo_path(self, name):
        return self.directory / "photos" / f"{name}.png"


class Archive:
    """The records of an archive, by kind, in order of id."""

    def __init__(self, text):
        self.text = text
        self.header, *records = map(json.loads, text.splitlines())
        records.sort(key=lambda record: record["id"])
        self.models, self.people, self.faces = (
            [record for record in records if record["kind"] == kind] for kind in ("model", "person", "face")
        )

    def get_templates(self):
        return {str(face["id"]): face["code"] for face in self.faces}

    def read_model_arrays(self, model_id):
        (model,) = (model for model in self.models if model["id"] == model_id)
        with zipfile.ZipFile(BytesIO(base64.b64decode(model["file"]))) as file:
            return {name.removesuffix(".npy"): np.load(BytesIO(file.read(name))) for name in file.namelist()}


class Installation:
    """A data directory and a database, and the `mien` processes that use them."""

    def __init__(self, directory, database_url=None):
        self.directory = directory
        self.database_url = database_url
        self.data_directory = directory / "data"
        self.data_directory.mkdir(mode=0o700, parents=True)
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("MIEN_")} | {
            "HF_HUB_OFFLINE": "1",
            "MIEN_ADMIN_KEY": ADMIN_KEY,
            "MIEN_DATA_DIR": str(self.data_directory),
            "MIEN_DATABASE_URL": database_url or "",
            "MIEN_DETECTOR": "haar",
            "MIEN_MODEL_DIR": str(directory),
            "MIEN_NEURAL_MODEL": str(write_network(directory)),
        }

    def connect_to_database(self):
        if self.database_url is None:
            return closing(sqlite3.connect(self.data_directory / "mien.db", autocommit=True))
        import psycopg

        return psycopg.connect(self.database_url, autocommit=True)

    def load_dump(self, dump):
        with self.connect_to_database() as connection:
            (connection.execute if self.database_url else connection.executescript)(dump)

    def query(self, statement):
        with self.connect_to_database() as connection:
            return [list(row) for row in connection.execute(statement).fetchall()]

    def run_command(self, *arguments):
        command = [sys.executable, "-m", "mien", *map(str, arguments)]
        return subprocess.run(command, env=self.environment, cwd=self.directory, capture_output=True, text=True)

    @contextmanager
    def serve(self):
        port, log_path = find_free_port(), self.directory / "server.log"
        self.url = f"http://127.0.0.1:{port}"
        command = [sys.executable, "-m", "mien", "serve", "--port", str(port)]
        self.http = httpx.Client(base_url=self.url, headers={"Authorization": f"Bearer {ADMIN_KEY}"}, timeout=120)
        self.client = Client(self.url, ADMIN_KEY)

        def is_ready():
            assert process.poll() is None, log_path.read_text()
            with suppress(httpx.TransportError):
                return self.http.get("/health/ready").is_success

        with log_path.open("a") as log, self.http, self.client:
            process = subprocess.Popen(command, env=self.environment, stdout=log, stderr=log)
            try:
                wait_until(is_ready)
                yield self
            finally:
                process.terminate()
                process.wait(60)

    def request_json(self, method, path, **options):
        response = self.http.request(method, path, **options)
        assert response.is_success, response.text
        return response.json()

    def post_photo(self, collection, action, photo_path, **form):
        files = {"image": photo_path.read_bytes()}
        return self.request_json("POST", f"/v1/collections/{collection}/{action}", files=files, data=form)

    def wait_for_job(self, job_id):
        def get_finished_job():
            job = self.request_json("GET", f"/v1/admin/jobs/{job_id}")
            return job if job["state"] in ("succeeded", "failed") else None

        return wait_until(get_finished_job)

    def run_job(self, collection, action, **request):
        job = self.request_json("POST", f"/v1/admin/collections/{collection}/{action}", json=request or None)
        job = self.wait_for_job(job["id"])
        assert job["state"] == "succeeded", job
        return job["result"]

    def export_archive(self, collection):
        response = self.http.get(f"/v1/admin/collections/{collection}/export").raise_for_status()
        return Archive(gzip.decompress(response.content).decode())

    def restore_archive(self, archive):
        """Restore `archive` as a new collection, and return the collection's name."""
        collection = f"restored-{secrets.token_hex(4)}"
        content = gzip.compress(archive.text.encode(), compresslevel=1)
        self.request_json("POST", f"/v1/admin/collections/{collection}/restore", content=content)
        return collection


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(get_value):
    deadline = time.monotonic() + JOB_TIMEOUT_SECONDS
    while not (value := get_value()):
        assert time.monotonic() < deadline, f"{get_value.__name__} timed out"
        time.sleep(0.1)
    return value


def write_network(directory):
    """Write an ONNX projection of a 16x16 image to 64 values, and return the path of its description file.

    The weights are small integers, so every sum is exact in float32 whatever the order of the additions.
    """
    random_bytes = np.frombuffer(hashlib.shake_128(b"mien").digest(3 * 16 * 16 * 64), np.int8)
    weights = (random_bytes // 16).astype(np.float32).reshape(-1, 64)
    graph = helper.make_graph(
        [helper.make_node("Flatten", ["face"], ["flat"]), helper.make_node("MatMul", ["flat", "weights"], ["out"])],
        "projection",
        [helper.make_tensor_value_info("face", TensorProto.FLOAT, (1, 3, 16, 16))],
        [helper.make_tensor_value_info("out", TensorProto.FLOAT, (1, 64))],
        [numpy_helper.from_array(weights, "weights")],
    )
    content = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]).SerializeToString()
    (directory / "projection.onnx").write_bytes(content)
    description = {
        "file": "projection.onnx",
        "sha256": hashlib.sha256(content).hexdigest(),
        "size": 16,
        "channels": "bgr",
        "layout": "nchw",
        "mean": [120, 128, 136],
        "deviation": [1, 2, 4],
        "eye_distance": 0.35,
        "eye_row": 0.45,
    }
    path = directory / "projection.toml"
    path.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in description.items()))
    return path


@contextmanager
def run_postgres(program_directory):
    """Start a temporary PostgreSQL on loopback, and yield the URL of an empty database."""
    directory, port = tempfile.mkdtemp(prefix="mien-postgres-"), find_free_port()
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    if user:
        shutil.chown(directory, user)

    def run_program(name, *arguments):
        command = [Path(program_directory, name), "-D", "data", *arguments]
        subprocess.run(command, cwd=directory, user=user, check=True, stdout=subprocess.DEVNULL)

    run_program("initdb", "-U", "mien", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
    options = f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories=''"
    run_program("pg_ctl", "-l", "log", "-o", options, "start")
    try:
        yield f"postgresql://mien@127.0.0.1:{port}/postgres"
    finally:
        run_program("pg_ctl", "-m", "immediate", "stop")
        shutil.rmtree(directory)


def find_differences(released, current, path, tolerant_suffixes):
    """List where `current` differs from `released`. A dictionary may gain keys."""
    if isinstance(released, dict) and isinstance(current, dict):
        differences = [f"{path}.{key} is missing" for key in released if key not in current]
        children = [(released[key], current[key], f"{path}.{key}") for key in released if key in current]
    elif isinstance(released, list) and isinstance(current, list) and len(released) == len(current):
        differences = []
        children = [(*pair, f"{path}[{index}]") for index, pair in enumerate(zip(released, current, strict=True))]
    else:
        expected = released
        if isinstance(released, float):
            expected = pytest.approx(released, abs=DISTANCE_TOLERANCE if path.endswith(tolerant_suffixes) else 1e-9)
        return [] if current == expected else [f"{path} was {released!r:.200} and is {current!r:.200}"]
    return differences + [
        difference for child in children for difference in find_differences(*child, tolerant_suffixes)
    ]


@pytest.fixture(scope="session")
def assert_compatible():
    def assert_compatible(released, current, *, is_from_photo=False):
        assert find_differences(released, current, "$", (".distance",) if is_from_photo else ()) == []

    return assert_compatible


@pytest.fixture(scope="session")
def released():
    return ReleasedData()


@pytest.fixture(scope="session")
def released_archive(released):
    return Archive(released.read_text("archive.jsonl"))


@pytest.fixture(scope="session")
def new_installation(tmp_path_factory):
    """A server on a database that the current code created."""
    with Installation(tmp_path_factory.mktemp("new")).serve() as installation:
        yield installation


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def database_kind(request):
    return request.param


@pytest.fixture(scope="module")
def empty_database_url(database_kind):
    if database_kind == "sqlite":
        yield None
    elif program_directory := os.environ.get("POSTGRES_BIN"):
        with run_postgres(program_directory) as url:
            yield url
    else:
        pytest.skip("POSTGRES_BIN is not set")


@pytest.fixture(scope="module")
def upgraded_installation(released, database_kind, empty_database_url, tmp_path_factory):
    """A server on the database that the release wrote."""
    installation = Installation(tmp_path_factory.mktemp("upgraded"), empty_database_url)
    installation.load_dump(released.read_text(f"{database_kind}.sql"))
    with installation.serve():
        yield installation
