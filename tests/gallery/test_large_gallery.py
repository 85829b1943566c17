import numpy as np

from benchmarks import synthetic
from mien.matching.quantization import quantize_vectors
from tests.support.images import enroll_people
from tests.support.servers import CollectionClient, Server


def test_calibration_equals_reload_and_rejects_non_mated_probes_with_5000_people(create_database_url, tmp_path, orl):
    with Server(tmp_path / "data", database_url=create_database_url()) as server:
        source, collection = server.create_collection(), CollectionClient(server.http)
        for name in list(orl)[:30]:
            for photo in orl[name]:
                source.post_image("enroll", photo, person=name, force=True)
        with server.open_database() as database:
            synthetic.insert_people(database, "default", 5000, synthetic.read_stored_faces(server, source.name)[0])

        # Enough changes to affect the calibration's sample.
        for name in list(orl)[:30]:
            collection.enroll(name, orl[name][0])
        for person in collection.get_json("/people?q=synthetic&limit=60")["items"]:
            server.http.delete(f"{collection.path}/people/{person['person']}").raise_for_status()
        incremental_state = collection.get_json()
        assert (incremental_state["people"], incremental_state["calibration"]["sample"]) == (4970, 256)
        assert [collection.get_match(orl[f"s{person_number}"][0]) for person_number in range(29, 41)] == [
            "s29",
            "s30",
            *[None] * 10,
        ]
    with server:
        assert collection.get_json() == incremental_state


def test_probe_threshold_rejects_non_mated_probes_near_small_cluster(tmp_path, orl):
    with Server(tmp_path / "data") as server:
        with server.open_database() as database:
            uniform_templates = quantize_vectors(np.random.default_rng(0).standard_normal((2000, 256), np.float32))
            synthetic.insert_people(database, "default", 1500, uniform_templates)
        collection = enroll_people(CollectionClient(server.http), orl, 20)
        non_mated_faces = [collection.identify(photo)["faces"][0] for name in list(orl)[20:] for photo in orl[name]]
        assert sum(face["match"] is not None for face in non_mated_faces) <= 2
        assert min(face["threshold"] for face in non_mated_faces) < collection.get_json()["threshold"]
        assert sum(collection.get_match(orl[name][1]) == name for name in list(orl)[:20]) >= 14
        # A large gallery of distant templates must not raise `verify_threshold`.
        assert collection.get_json()["verify_threshold"] <= server.create_collection().get_json()["verify_threshold"]
