"""`mien compare`, `mien liveness` and the liveness mode of `mien evaluate`."""

import json

import pytest
from PIL import Image

from tests.support.id_cards import create_card
from tests.support.liveness import SCREEN_COLOR, create_camera_frame

DIM_SCREEN_COLOR = (118, 110, 110)  # The generated network accepts it at the default threshold.


@pytest.fixture
def server(liveness_server):
    return liveness_server


@pytest.fixture
def frames(mien, server, orl, tmp_path, monkeypatch):
    """Ten bona fide frames and a blank file, and five attacks of each of two species."""
    for name in ("MIEN_MODEL_DIR", "MIEN_LIVENESS_MODEL", "MIEN_DETECTOR"):
        monkeypatch.setenv(name, server.environment[name])
    for index, photos in enumerate(list(orl.values())[:10]):
        species, color = ("phone", SCREEN_COLOR) if index % 2 else ("print", DIM_SCREEN_COLOR)
        for directory, frame in (
            ("bona_fide", create_camera_frame(photos[0])),
            (f"attack/{species}", create_camera_frame(photos[0], color)),
        ):
            (tmp_path / "frames" / directory).mkdir(parents=True, exist_ok=True)
            (tmp_path / "frames" / directory / f"{index}.jpg").write_bytes(frame)
    (tmp_path / "frames/bona_fide/empty.jpg").touch()
    return tmp_path / "frames"


def test_compare_exit_status_tells_the_decision(mien, orl, tmp_path):
    (tmp_path / "card.jpg").write_bytes(create_card(Image.open(orl["s5"][0]), 2.2))
    (tmp_path / "selfie.jpg").write_bytes(create_camera_frame(orl["s5"][4], SCREEN_COLOR))
    assert mien("compare", "selfie.jpg", "card.jpg").out.startswith("selfie.jpg matches card.jpg (distance")
    attack, copy = (
        mien("compare", "selfie.jpg", "card.jpg", "--liveness"),
        mien("compare", "card.jpg", "card.jpg", "--json"),
    )
    assert attack.status == 3 and "selfie.jpg: presentation_attack" in attack.out
    assert (copy.status, copy.json["reason"]) == (3, "same_image")


def test_evaluate_reports_apcer_for_each_species(mien, frames, tmp_path):
    report = mien("evaluate", frames, "--json", on=None).json
    assert {name: rate["rate"] for name, rate in report["apcer_by_species"].items()} == {"phone": 0, "print": 1}
    assert (report["apcer"]["rate"], report["bpcer"]["error_count"]) == (0.5, 1)
    assert report["unscored"] == {"unreadable_image": 1}
    assert json.loads((tmp_path / "mien-report/liveness.json").read_text()) == report
    options = "--bona-fide", frames / "bona_fide", "--attacks", frames / "attack", "--liveness-threshold", 0.999
    assert "0.0% (0 of 10" in mien("evaluate", *options, on=None).out


def test_calibration_makes_the_collection_refuse_the_attacks(mien, collection, frames):
    def is_live(name):
        return collection.identify(frames / name, liveness=True)["faces"][0]["liveness"]["is_live"]

    def run_subcommand(*arguments):
        return mien("liveness", *arguments, "-c", collection.name, on=None)

    assert "Would set" in run_subcommand("calibrate", frames, "--dry-run").out
    assert is_live("attack/print/0.jpg")
    report = run_subcommand("calibrate", frames, "--json").json
    assert report["rates"]["current settings"]["apcer"]["error_count"] == 5
    assert report["rates"][report["method"]]["apcer"]["error_count"] <= 1
    assert collection.get_json()["liveness_threshold"] == report["threshold"]
    assert is_live("bona_fide/0.jpg") and not is_live("attack/print/0.jpg")
    run_subcommand("reset")
    assert is_live("attack/print/0.jpg")
    too_few = run_subcommand("calibrate", "--bona-fide", frames / "bona_fide", "--attacks", frames / "attack/print")
    assert too_few.status == 1 and "at least 10 of each" in too_few.err


def test_collections_set_requires_liveness(mien, collection):
    assert mien("collections", "set", "--require-liveness", "--json").json["require_liveness"]
