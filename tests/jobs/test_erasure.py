import secrets

import pytest

from tests.support.images import enroll_people
from tests.support.servers import CollectionClient, Server, wait_until


def get_models_by_id(collection):
    return {model["id"]: model for model in collection.http.get(f"{collection.admin_path}/models").json()["items"]}


@pytest.mark.parametrize(("remaining_count", "is_fitted"), [(6, True), (2, False)], ids=["refit", "starter"])
def test_erasure_replaces_models_fitted_on_erased_person(
    create_database_url, tmp_path, orl, remaining_count, is_fitted
):
    with Server(tmp_path / "data", database_url=create_database_url()) as server:
        collection = enroll_people(CollectionClient(server.http), orl, 10)
        for _ in range(2):
            collection.run_job("retrain", force=True)
        for number in range(remaining_count + 1, 11):  # More than the validation set, so some are in both fits.
            server.http.delete(f"{collection.path}/people/s{number}").raise_for_status()
        models = get_models_by_id(collection)
        assert {model_id: model["holds_erased"] for model_id, model in models.items()} == {3: True, 1: False}
        assert server.http.post(f"{collection.admin_path}/models/2/activate").status_code == 404

    server.environment["MIEN_REFIT_DELAY"] = "0"
    with server:
        wait_until(lambda: collection.get_json()["model"] == 4)
        models = get_models_by_id(collection)
        assert list(models) == [4, 1]
        assert (models[4]["fitted_faces"] > 0, models[4]["holds_erased"]) == (is_fitted, False)
        assert collection.get_match(orl["s1"][0]) == "s1"
        wait_until(lambda: server.http.delete(f"{collection.admin_path}/models/3").status_code == 404)


def test_erasure_removes_ids_and_crops_from_sqlite_files(tmp_path, orl):
    with Server(tmp_path / "data") as server:
        collection, deleted_collection, http = CollectionClient(server.http), server.create_collection(), server.http
        # Enough rows for pages to split, which leaves stale copies in the file.
        person_ids = [f"person-{secrets.token_hex(20)}" for _ in range(600)]
        for person_id in person_ids:
            http.post(
                f"{collection.path}/people", json={"person": person_id, "metadata": {"note": person_id}}
            ).raise_for_status()
        faces = [
            (owner, owner.enroll(person_ids[0], orl["s1"][index])["face_id"])
            for index, owner in enumerate((collection, deleted_collection))
        ]
        crops = [http.get(f"{owner.path}/faces/{face_id}/image").content for owner, face_id in faces]
        collection.enroll(person_ids[1], orl["s1"][0])
        collection.run_job("duplicates")
        traces = [person_id.encode() for person_id in person_ids[:500]] + [crop[1000:1064] for crop in crops]

        def count_traces():
            content = b"".join(path.read_bytes() for path in server.data_directory.rglob("*") if path.is_file())
            return sum(trace in content for trace in traces)

        assert count_traces() == len(traces)
        for person_id in person_ids[:500]:
            http.delete(f"{collection.path}/people/{person_id}").raise_for_status()
        http.delete(f"{deleted_collection.path}?confirm={deleted_collection.name}").raise_for_status()
        wait_until(lambda: count_traces() == 0, 60)
        assert collection.get_json()["people"] == 100


@pytest.mark.parametrize("remaining_count", [6, 2], ids=["refit", "starter"])
def test_automatic_refit_keeps_fixed_thresholds(tmp_path, orl, remaining_count):
    with Server(tmp_path / "data") as server:
        collection = enroll_people(CollectionClient(server.http), orl, 10)
        collection.run_job("retrain", force=True)
        server.http.patch(collection.path, json={"threshold": 0.4, "verify_threshold": 0}).raise_for_status()
        for number in range(remaining_count + 1, 11):
            server.http.delete(f"{collection.path}/people/s{number}").raise_for_status()

    server.environment["MIEN_REFIT_DELAY"] = "0"
    with server:
        refitted = wait_until(lambda: (state := collection.get_json())["model"] == 3 and state)
        assert refitted["calibration"]["method"] == "fixed"
        assert (refitted["threshold"], refitted["verify_threshold"]) == (pytest.approx(0.4, abs=0.03), 0)
        entry = server.http.get("/v1/admin/audit").json()["items"][0]
        assert (entry["action"], entry["subject"]) == ("translate_threshold", 3)


def test_rename_and_merge_remove_old_ids_from_sqlite_files_without_vacuum(tmp_path, orl):
    with Server(tmp_path / "data") as server:
        collection, http = CollectionClient(server.http), server.http
        person_ids = [f"person-{secrets.token_hex(20)}" for _ in range(400)]  # Enough for pages to split.
        for person_id in person_ids:
            http.post(f"{collection.path}/people", json={"person": person_id}).raise_for_status()
        collection.enroll(person_ids[0], orl["s1"][0], metadata='{"note": "replaced-metadata"}')
        collection.enroll(person_ids[1], orl["s1"][1])

        def get_schema_version():  # VACUUM increments it.
            with server.open_database() as database, database.open_reader() as connection:
                return connection.exec_driver_sql("PRAGMA schema_version").scalar()

        def count_traces():
            content = b"".join(path.read_bytes() for path in server.data_directory.glob("mien.db*"))
            return sum(trace.encode() in content for trace in [*person_ids, "replaced-metadata"])

        schema_version = get_schema_version()
        assert count_traces() == 401
        for index, person_id in enumerate(person_ids):
            change = {"person": f"new-{index // 2}", "merge": True, "metadata": {}}
            http.patch(f"{collection.path}/people/{person_id}", json=change).raise_for_status()
        wait_until(lambda: count_traces() == 0, 60)
        assert get_schema_version() == schema_version
        assert (collection.get_json()["people"], collection.get_json()["faces"]) == (200, 2)
        assert collection.get_match(orl["s1"][0]) == "new-0"
        http.delete(f"{collection.path}/people/new-0").raise_for_status()
        assert collection.get_json("/faces")["items"] == []
