from tests.support.images import enroll_people
from tests.support.networks import write_test_network
from tests.support.servers import CollectionClient, Server


def test_neural_collection_is_unavailable_while_network_file_differs(tmp_path, orl):
    def get_engine_and_top_candidate(collection):
        identification = collection.identify(orl["s2"][0])
        return identification["engine"], identification["faces"][0]["candidates"][0]["person"]

    server = Server(tmp_path / "data", model_dir=tmp_path, neural_model=write_test_network(tmp_path))
    with server:
        migrated, unmigrated = (
            enroll_people(CollectionClient(server.http), orl, 3),
            enroll_people(server.create_collection(), orl, 3),
        )
        assert migrated.run_job("retrain", engine="neural")["result"]["activated"]
        created_neural = enroll_people(server.create_collection(engine="neural"), orl, 3)
        assert (
            get_engine_and_top_candidate(migrated) == get_engine_and_top_candidate(created_neural) == ("neural", "s2")
        )

    original_network = (tmp_path / "net.onnx").read_bytes()
    write_test_network(tmp_path, seed=1)  # Different weights, with the same file name.
    with server:
        for action, form in {"identify": {}, "enroll": {"person": "s9"}}.items():
            problem = migrated.post_image(action, orl["s9"][0], **form).json()
            assert (problem["status"], problem["code"]) == (503, "model_unavailable")
            assert f"Put net.onnx in {tmp_path}" in problem["detail"]
        assert (migrated.get_json()["error"], migrated.get_json()["people"]) == (problem["detail"], 3)
        assert get_engine_and_top_candidate(unmigrated) == ("mslbp", "s2")

        assert migrated.run_job("retrain", engine="mslbp")["state"] == "succeeded"  # It needs only the crops.
        assert get_engine_and_top_candidate(migrated) == ("mslbp", "s2")
        (tmp_path / "net.onnx").write_bytes(original_network)
        assert get_engine_and_top_candidate(created_neural) == ("neural", "s2")
