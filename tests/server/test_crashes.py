"""Durability of acknowledged writes. KILLS=50 runs a longer version of the first test."""

import os
import random
import resource
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import count

import httpx
import pytest

from tests.support.images import enroll_people
from tests.support.servers import CollectionClient, PostgresServer, Server, wait_until

KILL_COUNT = int(os.environ.get("KILLS", 3))
MAX_ATTEMPT_COUNT = 3000


class TrafficGenerator:
    """Enrolls and erases through random servers, and checks that a following search reflects each write."""

    def __init__(self, servers, orl):
        self.servers, self.orl = servers, orl
        self.enrolled_faces, self.erased_ids = {}, set()
        self.is_finished = threading.Event()

    @contextmanager
    def run_in_background(self, *extra_tasks):
        with ThreadPoolExecutor() as executor:
            futures = [executor.submit(self._run_writer, seed) for seed in (1, 2)]
            futures += [executor.submit(task) for task in extra_tasks]
            try:
                yield self
            finally:
                self.is_finished.set()
        for future in futures:
            future.result()

    def retry_request(self, rng, send_request):
        """Call `send_request` on random servers until one responds with a status other than 503."""
        for _ in range(MAX_ATTEMPT_COUNT):
            with suppress(httpx.TransportError):
                if (response := send_request(CollectionClient(rng.choice(self.servers).http))).status_code != 503:
                    assert response.status_code < 500, response.text
                    return response
            time.sleep(0.05)
        raise AssertionError(f"No server was available in {MAX_ATTEMPT_COUNT} attempts.")

    def get_candidate_face_ids(self, rng, photo):
        response = self.retry_request(rng, lambda collection: collection.post_image("identify", photo, top_k=100))
        return {candidate["person"]: candidate["face_id"] for candidate in response.json()["faces"][0]["candidates"]}

    def _run_writer(self, seed):
        rng, own_person_ids = random.Random(seed), []
        photos = [photos[0] for photos in self.orl.values()]
        for sequence_number in count():
            if self.is_finished.wait(0.02):
                return
            person, photo = f"{seed}-{sequence_number}", rng.choice(photos)
            face_id = self.retry_request(
                rng,
                lambda collection, person=person, photo=photo: collection.post_image("enroll", photo, person=person),
            ).json()["face_id"]
            assert self.get_candidate_face_ids(rng, photo)[person] == face_id
            self.enrolled_faces[person] = (photo, face_id)
            own_person_ids.append(person)
            if len(own_person_ids) > 30 or rng.random() < 0.3:
                photo, _ = self.enrolled_faces.pop(person := own_person_ids.pop(rng.randrange(len(own_person_ids))))
                self.retry_request(
                    rng, lambda collection, person=person: collection.http.delete(f"{collection.path}/people/{person}")
                )
                self.erased_ids.add(person)
                assert person not in self.get_candidate_face_ids(rng, photo)

    def assert_consistent(self):
        assert self.enrolled_faces
        for server in self.servers:
            collection = CollectionClient(server.http)
            faces = {item["person"]: item["face_id"] for item in collection.get_json("/faces?limit=1000")["items"]}
            assert faces == {person: face_id for person, (_, face_id) in self.enrolled_faces.items()}
            assert collection.get_json()["faces"] == collection.get_json()["people"] == len(faces)
            candidates = collection.identify(self.orl["s1"][0], top_k=100)["faces"][0]["candidates"]
            assert {candidate["person"]: candidate["face_id"] for candidate in candidates} == faces


def test_acknowledged_writes_survive_when_replicas_are_killed_during_retraining(create_database_url, tmp_path, orl):
    database_url, rng = create_database_url(), random.Random(0)
    with (
        Server(tmp_path / "data", database_url=database_url) as first_server,
        Server(tmp_path / "data", database_url=database_url) as second_server,
    ):
        traffic = TrafficGenerator([first_server, second_server], orl)

        def request_retraining():
            while not traffic.is_finished.wait(1):
                traffic.retry_request(
                    rng,
                    lambda collection: collection.http.post(f"{collection.admin_path}/retrain", json={"force": True}),
                )

        with traffic.run_in_background(request_retraining):
            for _ in range(KILL_COUNT):
                time.sleep(rng.uniform(0, 2))
                killed_server = rng.choice([first_server, second_server])
                killed_server.kill()
                killed_server.start().wait_until_ready()
            wait_until(lambda: CollectionClient(first_server.http).get_json()["model"] > 1, 300)
        assert traffic.erased_ids
        traffic.assert_consistent()


@pytest.mark.parametrize("step", ["waiting", "fitting", "comparing", "encoding"])
def test_retraining_keeps_old_model_and_resumes_when_killed_at_any_step(tmp_path, orl, step):
    with Server(tmp_path / "data") as server:
        collection = CollectionClient(server.http)
        for person, photos in orl.items():
            for photo in photos if step == "encoding" else photos[:1]:
                collection.post_image("enroll", photo, person=person)
        job = server.http.post(f"{collection.admin_path}/retrain", json={"force": True}).json()
        with server.open_database() as database:
            # While the write lock is held, the job cannot advance between reading its step and the kill.
            while True:
                with database.acquire_writer():
                    if (current_job := server.http.get(f"/v1/admin/jobs/{job['id']}").json())["step"] == step:
                        server.kill()
                        break
                assert current_job["state"] != "succeeded", f"The job succeeded before step {step!r} was observed."
                time.sleep(0.005)
        server.start().wait_until_ready()
        identification = collection.identify(orl["s1"][0])
        assert (identification["model"], identification["faces"][0]["match"]) == (1, "s1")
        assert collection.wait_for_job(job)["state"] == "succeeded"
        assert (collection.get_json()["model"], collection.get_match(orl["s1"][0])) == (2, "s1")


def test_acknowledged_writes_survive_postgresql_crash(postgres_bin_directory, tmp_path, orl):
    with (
        PostgresServer(postgres_bin_directory) as postgres,
        Server(tmp_path / "data", database_url=postgres.create_database()) as server,
    ):
        with TrafficGenerator([server], orl).run_in_background() as traffic:
            for _ in range(2):
                erased_count = len(traffic.erased_ids)
                wait_until(lambda erased_count=erased_count: len(traffic.erased_ids) > erased_count + 2)
                postgres.stop_immediately()
                for path in ("/health/ready", "/v1/collections/default"):
                    response = server.http.get(path)
                    assert (response.status_code, response.headers["retry-after"]) == (503, "1")
                assert server.http.get("/health/live").status_code == 200
                postgres.start()
        traffic.assert_consistent()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="limiting another process's files needs Linux")
def test_sqlite_returns_503_and_recovers_when_file_size_limit_is_reached(tmp_path, orl):
    with Server(tmp_path / "data") as server:
        collection = enroll_people(CollectionClient(server.http), orl, 3)
        _, hard_limit = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (300_000, hard_limit))
        statuses = {
            person: collection.post_image("enroll", photos[0], person=person).status_code
            for person, photos in orl.items()
        }
        assert 503 in statuses.values()
        assert set(statuses.values()) <= {200, 201, 503}
        assert collection.get_match(orl["s1"][0]) == "s1"

        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (hard_limit, hard_limit))
        collection.enroll("after", orl["s1"][1])
        server.kill()
        server.start().wait_until_ready()
        stored_ids = {person["person"] for person in collection.get_json("/people")["items"]}
        assert stored_ids == {"s1", "s2", "s3", "after"} | {
            person for person, status in statuses.items() if status != 503
        }
