from tests.support.images import enroll_people
from tests.support.networks import write_test_network
from tests.support.servers import CollectionClient, Server, wait_until


def test_pgvector_index_returns_same_results_as_flat_index(postgres, tmp_path, orl):
    database_url = postgres.create_database()
    with (
        Server(tmp_path / "a", database_url=database_url, index="pgvector") as pgvector_server,
        Server(tmp_path / "b", database_url=database_url) as flat_server,
    ):
        pgvector_collection, flat_collection = (
            enroll_people(CollectionClient(pgvector_server.http), orl, 20, photos_per_person=2),
            CollectionClient(flat_server.http),
        )
        for photo in orl["s1"][2:]:  # More faces of one person than the first query fetches for top_k=2.
            flat_collection.post_image("enroll", photo, person="s1", force=True)

        def assert_same_results():
            for top_k in (2, 30):
                for photos in list(orl.values())[:25:3]:
                    assert pgvector_collection.identify(photos[4], top_k=top_k) == flat_collection.identify(
                        photos[4], top_k=top_k
                    )

        def get_index_usage():
            with pgvector_server.open_database() as database, database.open_reader() as connection:
                query = "SELECT indexrelname, idx_scan > 0 FROM pg_stat_user_indexes WHERE indexrelname ~ 'hnsw'"
                return dict(connection.exec_driver_sql(query).all())

        assert_same_results()
        for number in range(2, 21, 2):
            flat_server.http.delete(f"{flat_collection.path}/people/s{number}").raise_for_status()
        assert_same_results()
        assert pgvector_collection.run_job("retrain", force=True)["state"] == "succeeded"
        assert_same_results()
        pgvector_server.http.delete(f"{pgvector_collection.admin_path}/models/1").raise_for_status()
        wait_until(
            lambda: pgvector_collection.identify(orl["s1"][0]) and get_index_usage() == {"templates_hnsw_1_2": True}
        )


def test_pgvector_index_ranks_l2_templates_as_flat_index_does(postgres, tmp_path, orl):
    settings = {"model_dir": tmp_path, "neural_model": write_test_network(tmp_path, metric="l2")}
    settings["database_url"] = postgres.create_database()
    with Server(tmp_path / "a", index="pgvector", **settings) as server, Server(tmp_path / "b", **settings) as flat:
        collection = enroll_people(server.create_collection(engine="neural"), orl, 20)
        flat_collection = CollectionClient(flat.http, collection.name)
        assert collection.identify(orl["s1"][1]) == flat_collection.identify(orl["s1"][1])
        with server.open_database() as database, database.open_reader() as connection:
            assert connection.exec_driver_sql("SELECT count(*) FROM pg_indexes WHERE indexdef ~ 'l2_ops'").scalar() == 1
