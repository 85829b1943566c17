"""The search sharded over three Ray nodes on this host, against the single scan, on synthetic faces in PostgreSQL."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import faces, load, synthetic
from benchmarks.postgres import BulkPostgresServer
from tests.support.ray_cluster import RayCluster
from tests.support.servers import CollectionClient, Server, wait_until

NODE_COUNT = 3
PROBE_COUNT, ROUND_COUNT, TOP_K = 40, 15, 20
LOAD_TIMEOUT_SECONDS = 3600


def compare_searches(label: str, exact: Server, sharded: Server, probes: list[Path]) -> None:
    collections = [CollectionClient(server.http) for server in (exact, sharded)]
    for collection in collections:
        wait_until(lambda client=collection: client.post_image("identify", probes[0]).is_success, LOAD_TIMEOUT_SECONDS)
    results = [[collection.identify(photo, top_k=TOP_K) for collection in collections] for photo in probes]
    latencies_ms = np.array(
        [
            [load.measure_median_ms(partial(collection.identify, photo), 1) for collection in collections]
            for photo in probes * ROUND_COUNT
        ]
    )
    medians_ms = [*np.median(latencies_ms, axis=0), np.median(np.diff(latencies_ms))]
    memory_mb = [round(load.read_memory_mb(server.process.pid)) for server in (exact, sharded)]
    equal_count = sum(first == second for first, second in results)
    faces.print_row(label, f"{equal_count} of {len(probes)}", *medians_ms, *memory_mb)


def replace_node(cluster: RayCluster, exact: Server, sharded: Server, probe: Path) -> None:
    expected, outcomes = CollectionClient(exact.http).identify(probe, top_k=TOP_K), []

    def search() -> bool:
        response = CollectionClient(sharded.http).post_image("identify", probe, top_k=TOP_K)
        outcomes.append(response.json() == expected if response.is_success else response.status_code)
        return response.is_success

    cluster.kill_newest_node()
    wait_until(lambda: not search())
    start_time = time.perf_counter()
    cluster.add_node()
    wait_until(search, LOAD_TIMEOUT_SECONDS)
    print(f"\nA killed node was replaced in {time.perf_counter() - start_time:.0f} s.", end=" ")
    print(f"Meanwhile {outcomes.count(503)} searches got 503, and {outcomes.count(False)} a different result.")


def main() -> None:
    parser = faces.create_parser(__doc__)
    parser.add_argument("--size", type=int, default=10_000_000)
    arguments = parser.parse_args()
    dataset = faces.read_dataset(arguments.faces / "london")
    probes = [photos[1] for photos in dataset.values()][:PROBE_COUNT]
    with tempfile.TemporaryDirectory() as directory, BulkPostgresServer() as postgres:
        settings = {"database_url": postgres.url, "detector": "yunet", "model_dir": arguments.models}
        with (
            Server(Path(directory, "exact"), **settings) as exact,
            RayCluster(settings["database_url"], NODE_COUNT) as cluster,
        ):
            for person, photos in dataset.items():
                CollectionClient(exact.http).enroll(person, photos[0])
            sharded = Server(Path(directory, "sharded"), index="ray", ray_address=cluster.address, **settings)
            sharded.environment |= cluster.client_environment
            with sharded:
                faces.print_header(
                    "Faces",
                    "Equal results",
                    "Scan, ms",
                    "Ray, ms",
                    "Added, ms",
                    "Scan's server, MB",
                    "Ray's server, MB",
                )
                compare_searches(f"{len(dataset)}", exact, sharded, probes)
                reference_templates, _ = synthetic.encode_reference_faces(arguments.faces)
                with exact.open_database() as database:
                    synthetic.copy_people(database, "default", arguments.size - len(dataset), reference_templates)
                compare_searches(f"{arguments.size:,}", exact, sharded, probes)
                replace_node(cluster, exact, sharded, probes[0])


if __name__ == "__main__":
    main()
