"""Start-up time, memory, idle CPU time and a first search, with one small collection and with very many."""

import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

from sqlalchemy import insert

from benchmarks import faces, load, synthetic
from mien.store import collections, models, tables
from tests.support.servers import CollectionClient, Server

FACES_PER_COLLECTION = 10
IDLE_SECONDS = 10
SEARCH_COUNT = 9


def main() -> None:
    parser = faces.create_parser(__doc__)
    parser.add_argument("--count", type=int, default=10_000)
    arguments = parser.parse_args()
    photo = next(iter(faces.read_dataset(arguments.faces / "orl").values()))[0]
    templates, _ = synthetic.encode_reference_faces(arguments.faces)
    faces.print_header(
        "Collections", "Start to ready, s", "Memory, MB", "Idle CPU, %", "A collection's first search, ms"
    )
    for count in (SEARCH_COUNT, arguments.count):
        with tempfile.TemporaryDirectory() as directory:
            with Server(Path(directory, "data")) as server:
                pass
            with server.open_database() as database:
                with database.begin_write() as connection:
                    default = collections.get_by_name(connection, "default")
                    model = models.get_model(connection, default.id, default.model_id)
                    for index in range(count):
                        collection_id = collections.insert_collection(
                            connection, f"t{index}", target_fpir=0.01, target_fmr=0.001
                        )
                        connection.execute(insert(tables.models), model._replace(collection_id=collection_id)._asdict())
                for index in range(SEARCH_COUNT):
                    synthetic.insert_people(database, f"t{index}", FACES_PER_COLLECTION, templates)
            start_time = time.perf_counter()
            with server:
                start_seconds, cpu_seconds = (
                    time.perf_counter() - start_time,
                    load.read_tree_cpu_seconds(server.process.pid),
                )
                time.sleep(IDLE_SECONDS)
                idle_percent = 100 * (load.read_tree_cpu_seconds(server.process.pid) - cpu_seconds) / IDLE_SECONDS
                clients = [CollectionClient(server.http, f"t{index}") for index in range(SEARCH_COUNT)]
                latency_ms = median(load.measure_median_ms(partial(client.identify, photo), 1) for client in clients)
                faces.print_row(
                    count, start_seconds, round(load.read_memory_mb(server.process.pid)), idle_percent, latency_ms
                )


if __name__ == "__main__":
    main()
