"""Writes `data/`. It runs against release 0.1.0 (commit e24217a), and imports that release's internal modules.

    git worktree add ../released e24217a
    # Install ../released with its constraints.txt, its `postgres` extra and its `test` group in a new environment.
    POSTGRES_BIN=... RELEASED_ENVIRONMENT/bin/python tests/compatibility/generate_data.py

Do not run it with later code to make a test pass: the files stand for what users already have. Every face is drawn.
"""

import base64
import inspect
import io
import json
import lzma
import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from conftest import ADMIN_KEY, DATA_DIRECTORY, Installation, ReleasedData, run_postgres
from PIL import Image, ImageDraw, ImageFilter
from prometheus_client.parser import text_string_to_metric_families
from pydantic import BaseModel

from mien import AsyncClient, Client, errors, schemas

PERSON_IDS = ["e-1042", "007", "Zo\u00eb O'Neil", "kim", "kim ", "erased"]
PAPER_PARAMETERS = {"regions": 3, "points": 6, "samples": 0, "iterations": 10}
RETRAIN_REQUESTS = [
    {"engine": "mslbp-paper", **PAPER_PARAMETERS},
    {"engine": "mslbp-paper", **PAPER_PARAMETERS, "variance": None},
    {"engine": "1dlbp", "levels": 2, "components": 8, "bits": 256, "samples": 0},
    {"engine": "neural"},
    {"engine": "mslbp", "starter": True},
]
released = ReleasedData()


def draw_face(person_seed, photo_seed):
    """Return a PNG of a cartoon face. `person_seed` sets its features; `photo_seed` sets its roll."""
    random = np.random.default_rng(person_seed)
    image = Image.new("RGB", (256, 256), (70, 90, 110))
    draw = ImageDraw.Draw(image)

    def draw_ellipse(x, y, x_radius, y_radius, color):
        draw.ellipse((x - x_radius, y - y_radius, x + x_radius, y + y_radius), fill=tuple(map(int, color)))

    skin = np.array([215, 175, 150]) * random.uniform(0.8, 1.1)
    eye_offset, brow_y, nose_y, mouth_y = random.uniform((23, 95, 138, 160), (27, 101, 144, 168))
    draw_ellipse(128, 105, 64, 72, random.uniform(20, 70, 3))
    draw_ellipse(128, 128, random.uniform(52, 60), random.uniform(70, 78), skin)
    for side in (-1, 1):
        x = 128 + side * eye_offset
        draw_ellipse(x, 111, 17, 11, skin * 0.72)
        draw_ellipse(x, brow_y, 15, 3, skin * 0.3)
        draw_ellipse(x, 112, 10, 4, skin * 0.9)
        draw_ellipse(x, 112, 5, 5, (30, 25, 25))
        draw_ellipse(128 + side * 8, nose_y, 6, 3, skin * 0.5)
    draw_ellipse(128, 126, 4, 13, skin * 1.07)
    draw_ellipse(128, mouth_y, random.uniform(16, 24), 5, skin * (0.7, 0.45, 0.45))
    for x, y, radius in random.uniform((85, 80, 1), (171, 185, 3), (12, 3)):
        draw_ellipse(x, y, radius, radius, skin * 0.8)
    random = np.random.default_rng([person_seed, photo_seed])
    image = image.rotate(random.uniform(-5, 5), Image.Resampling.BICUBIC, fillcolor=(70, 90, 110))
    image = image.filter(ImageFilter.GaussianBlur(1))
    file = io.BytesIO()
    image.save(file, "PNG")
    return file.getvalue()


def write_photos():
    for person_index in range(len(PERSON_IDS)):
        for photo_index in range(2):
            path = released.get_photo_path(f"{person_index}/{photo_index}")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(draw_face(person_index, photo_index))
    released.get_photo_path("0/2").write_bytes(draw_face(0, 2))
    released.get_photo_path("1/2").write_bytes(draw_face(2, 2))  # Mislabeled, so that the report lists a mistake.
    Image.new("L", (64, 64), 128).save(released.get_photo_path("2/2"))  # No face, so that it lists a failure.


def write_json(name, value):
    (DATA_DIRECTORY / name).write_text(json.dumps(value, indent=1) + "\n")


def write_text(name, text, starter):
    text = text.replace(starter.hex(), "<starter in hex>").replace(starter.hex().upper(), "<starter in hex>")
    text = text.replace(base64.b64encode(starter).decode(), "<starter in base64>")
    (DATA_DIRECTORY / f"{name}.xz").write_bytes(lzma.compress(text.encode()))


def populate(installation):
    """Fill the default collection through the API, and return the keys that were issued."""
    client = installation.client
    for person_index, person in enumerate(PERSON_IDS):
        for photo_index in range(2):
            metadata = json.dumps({"team": "stores", "floors": [person_index, None], "note": "\u00e9\u4e2d"})
            path = released.get_photo_path(f"{person_index}/{photo_index}")
            installation.post_photo("default", "enroll", path, person=person, metadata=metadata)
    client.erase("erased")
    client.enroll("duplicate", released.get_photo_path("0/0"))
    client.add_person("faceless", {"starts": "May"})
    for request in RETRAIN_REQUESTS:
        installation.run_job("default", "retrain", force=True, **request)
    for model_id in (1, 6):
        installation.run_job("default", f"models/{model_id}/activate")
    client.change_collection(target_fpir=0.02, target_fmr=0.002, threshold=0.4, verify_threshold=0.45)
    assert installation.run_job("default", "duplicates")["pairs"]
    keys = [
        installation.request_json("POST", "/v1/admin/keys", json={"name": name, "role": role, "collection": collection})
        for name, role, collection in [
            ("front door", "identify", "default"),
            ("front desk", "enrol", None),
            ("operator", "admin", None),
            ("revoked", "admin", None),
        ]
    ]
    installation.http.delete(f"/v1/admin/keys/{keys[-1]['id']}").raise_for_status()
    keys[-1]["revoked"] = True
    return keys


def queue_jobs(installation, archive):
    """Queue a job of each kind while no server runs, and return the expected result of each by job id."""
    from mien.gallery.collections import SERVICE
    from mien.gallery.service import Service

    from mien.gallery import jobs, people, upkeep
    from mien.settings import Settings
    from mien.store import models

    settings = Settings(
        data_dir=installation.data_directory,
        database_url=installation.database_url,
        admin_key=ADMIN_KEY,
        detector="haar",
        model_dir=installation.directory,
    )
    service = Service(settings)
    queued_jobs = [
        (jobs.retrain(service, SERVICE, "queued-retrain", schemas.Retraining(**RETRAIN_REQUESTS[2])), 7, "1dlbp"),
        (jobs.activate(service, SERVICE, "queued-activate", 5), 5, "neural"),
    ]
    people.erase_face(service, SERVICE, "queued-refit", archive.models[1]["fitted_on"][0])
    with service.database.read() as connection:
        (condemned_model,) = (model for model in models.condemned(connection) if model.active)
    upkeep._replace(service, condemned_model)
    queued_jobs.append((jobs.list_jobs(service, "queued-refit", None, 1).items[0], 7, "mslbp-paper"))
    results = {job.id: {"model": model, "engine": engine, "activated": True} for job, model, engine in queued_jobs}
    results[jobs.find_duplicates(service, SERVICE, "queued-duplicates").id] = {"threshold": 0.4}
    service.database.engine.dispose()
    return results


def dump_database(installation):
    if installation.database_url is None:
        with installation.connect_to_database() as connection:
            return "\n".join(connection.iterdump())
    command = [Path(os.environ["POSTGRES_BIN"], "pg_dump"), "--inserts", "--no-owner", installation.database_url]
    dump = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return re.sub(r"(?m)^(\\|SET transaction_timeout).*\n", "", dump)  # Only psql, or only PostgreSQL 17+, reads these.


def write_database(kind, installation):
    """Write the dump and what the API answered from it. Return the default collection's archive."""
    with installation.serve():
        keys = populate(installation)
        archive = installation.export_archive("default")
        for kind_of_job in ("retrain", "activate", "refit", "duplicates"):
            installation.client.export(installation.directory / "archive")
            installation.client.using(f"queued-{kind_of_job}").restore(installation.directory / "archive")
        installation.run_job("queued-refit", "models/2/activate")
        paths = [f"/v1/collections/default/{name}" for name in ("people", "faces")]
        paths += [f"/v1/admin/collections/default/{name}" for name in ("models", "jobs")] + ["/v1/admin/keys"]
        responses = {path: installation.request_json("GET", path) for path in [*paths, "/v1/collections/default"]}
        responses["/v1/collections/default"]["calibration"] = {"method": "fixed"}  # The rest are estimates.
        expected = {
            "responses": responses,
            "audit": installation.request_json("GET", "/v1/admin/audit?limit=1000")["items"],
            "keys": keys,
            "identification": installation.post_photo("default", "identify", released.get_photo_path("0/2")),
            "verification": installation.post_photo(
                "default", "verify", released.get_photo_path("0/2"), person="e-1042"
            ),
        }
    expected["queued_jobs"] = queue_jobs(installation, archive)
    starter = base64.b64decode(archive.models[0]["file"])
    assert starter == base64.b64decode(archive.models[-1]["file"])
    write_json(f"{kind}.json", expected)
    write_text(f"{kind}.sql", dump_database(installation), starter)
    if kind == "sqlite":
        (DATA_DIRECTORY / "starter.npz.xz").write_bytes(lzma.compress(starter))
        write_text("archive.jsonl", archive.text, starter)
    return archive


def write_templates(installation, archive):
    collection, expected = installation.restore_archive(archive), {}
    for model_id in range(1, 6):
        engine = installation.run_job(collection, f"models/{model_id}/activate")["engine"]
        (face,) = installation.post_photo(collection, "identify", released.get_photo_path("0/2"))["faces"]
        templates = installation.export_archive(collection).get_templates()
        expected[model_id] = {"engine": engine, "candidates": face["candidates"], "templates": templates}
    write_json("templates.json", expected)


def describe_parameters(function):
    parameters = list(inspect.signature(function).parameters.values())[1:]
    return [{"name": each.name, "kind": each.kind.name, "default": repr(each.default)} for each in parameters]


def write_public_names(installation):
    from mien.client import NewFace

    write_json("openapi.json", installation.request_json("GET", "/openapi.json"))
    installation.post_photo("default", "enroll", released.get_photo_path("0/0"), person="e-1042")
    installation.post_photo("default", "identify", released.get_photo_path("0/0"))
    families = text_string_to_metric_families(installation.http.get("/metrics").text)
    samples = [
        sample for family in families for sample in family.samples if re.match("mien_(?!.*_created$)", sample.name)
    ]
    installation.run_command("import", DATA_DIRECTORY / "photos/2", "--by", "file", "--report", "refused.csv")

    def list_classes(module, base):
        classes = {name: value for name, value in vars(module).items() if isinstance(value, type)}
        return {name: each for name, each in classes.items() if issubclass(each, base) and each is not BaseModel}

    def describe_methods(owner):
        members = {name: getattr(owner, name) for name in dir(owner) if name == "__init__" or not name.startswith("_")}
        return {name: describe_parameters(member) for name, member in members.items() if callable(member)}

    public_names = {
        "schemas": {name: list(each.model_fields) for name, each in list_classes(schemas, BaseModel).items()},
        "errors": {name: each.code for name, each in list_classes(errors, errors.MienError).items()},
        "client": {owner.__name__: describe_methods(owner) for owner in (Client, AsyncClient)},
        "new_face_fields": NewFace._fields,
        "metric_labels": {sample.name: sorted(sample.labels) for sample in samples},
        "stages": sorted({sample.labels["stage"] for sample in samples if "stage" in sample.labels}),
        "outcomes": [[each.labels["action"], each.labels["outcome"]] for each in samples if "outcome" in each.labels],
        "import_report_header": (installation.directory / "refused.csv").read_text("utf-8-sig").splitlines()[0],
    }
    write_json("public_names.json", public_names)


def write_report(installation):
    options = [
        "--engine",
        "mslbp",
        "--study",
        "--set",
        "samples=0",
        "--set",
        "iterations=5",
        "--set",
        "regions=3",
        "--json",
    ]
    process = installation.run_command("evaluate", DATA_DIRECTORY / "photos", *options)
    assert process.returncode == 0, process.stderr
    (DATA_DIRECTORY / "report.json").write_text(json.dumps(json.loads(process.stdout)) + "\n")


def main():
    write_photos()
    with tempfile.TemporaryDirectory() as name:
        archive = write_database("sqlite", Installation(Path(name, "sqlite")))
        with Installation(Path(name, "new")).serve() as installation:
            write_templates(installation, archive)
            write_public_names(installation)
        with run_postgres(os.environ["POSTGRES_BIN"]) as url:
            write_database("postgresql", Installation(Path(name, "postgresql"), url))
        write_report(installation)


if __name__ == "__main__":
    main()
