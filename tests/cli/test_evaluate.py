import json
import shutil
from html.parser import HTMLParser

import pytest
from PIL import Image, ImageFilter

from mien.cli import main

MARKUP = "<img src=x>&'s1"


@pytest.fixture
def dataset_directory(tmp_path, orl, yunet_directory, monkeypatch):
    """Three images each of six people."""
    monkeypatch.setenv("MIEN_MODEL_DIR", str(yunet_directory))
    monkeypatch.chdir(tmp_path)
    for person in list(orl)[:6]:
        (tmp_path / "faces" / person).mkdir(parents=True)
        for path in orl[person][:3]:
            shutil.copy(path, tmp_path / "faces" / person)
    return tmp_path / "faces"


@pytest.fixture
def run_evaluate(dataset_directory, capsys):
    def run_evaluate(*options):
        assert main(["evaluate", str(dataset_directory), "--json", *options]) == 0
        return json.loads(capsys.readouterr().out)

    return run_evaluate


class ReportParser(HTMLParser):
    def __init__(self, dataset_directory):
        super().__init__()
        self.urls, self.text = [], ""
        self.feed((dataset_directory.parent / "mien-report" / "report.html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.urls += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, text):
        self.text += text


def test_report_lists_failures_and_errors_and_escapes_names(dataset_directory, run_evaluate, orl):
    (dataset_directory / "s1").rename(dataset_directory / MARKUP)
    shutil.copy(orl["s2"][0], dataset_directory / MARKUP / "misfiled.pgm")
    Image.new("L", (200, 200), 128).save(dataset_directory / "s3" / "wall.png")
    (dataset_directory / "s4" / "0.jpg").write_bytes(b"not a photo")
    report = run_evaluate()
    (run,) = report["runs"]
    assert (run["engine"], run["protocol"], run["rank1"]["searches"]) == ("mslbp", "starter", 15)
    assert 9 <= run["rank1"]["right"] <= 10  # Less one misfiled, one without a face and three never enrolled.
    service = run["service"]
    assert (service["matched"]["searches"], service["wrongly_matched"]["count"], service["refused"]["count"]) == (
        15,
        1,
        1,
    )
    assert (run["mistakes"][0]["image"], run["mistakes"][0]["found"]["person"]) == (f"{MARKUP}/misfiled.pgm", "s2")
    assert [(item["role"], item["image"], item["problem"]) for item in report["failures"]] == [
        ("gallery", "s4/0.jpg", "unreadable_image"),
        ("probe", "s3/wall.png", "no_face"),
    ]
    page = ReportParser(dataset_directory)
    assert MARKUP in page.text
    assert page.urls
    assert all(url.startswith(("data:", "#")) for url in page.urls)
    assert sum(url.startswith("data:image/jpeg") for url in page.urls) == 3 * len(run["mistakes"])
    assert json.loads((dataset_directory.parent / "mien-report" / "report.json").read_text()) == report


@pytest.mark.parametrize("target_fpir", [None, 0.2])
def test_evaluate_gives_the_decisions_of_a_server(server, orl, tmp_path, monkeypatch, capsys, target_fpir):
    monkeypatch.setenv("MIEN_DETECTOR", "haar")
    monkeypatch.chdir(tmp_path)
    collection = server.create_collection(**({"target_fpir": target_fpir} if target_fpir else {}))
    for index, (person, photos) in enumerate(list(orl.items())[:18]):
        enrolled_photos = photos[: 1 + index % 2] if index < 12 else []
        for name, paths in (("gallery", enrolled_photos), ("probes", photos[2:5])):
            (tmp_path / name / person).mkdir(parents=True)
            for path in paths:
                shutil.copy(path, tmp_path / name / person)
        Image.open(photos[5]).filter(ImageFilter.GaussianBlur(index / 6)).save(f"probes/{person}/blurred.png")
        for path in enrolled_photos:
            collection.post_image("enroll", path, person=person, pick="central", force=True)
    options = ["--target-fpir", str(target_fpir)] if target_fpir else []
    assert main(["evaluate", "--gallery", "gallery", "--probes", "probes", "--json", *options]) == 0
    decisions = json.loads(capsys.readouterr().out)["runs"][0]["service"]["decisions"]

    def identify(decision):
        (face,) = collection.identify(tmp_path / decision["image"])["faces"] or [{}]
        return face.get("match"), face.get("threshold")

    assert [(each["match"], each["threshold"]) for each in decisions] == [identify(each) for each in decisions]
    assert {each["match"] is None for each in decisions if each["is_mated"]} == {True, False}

    server.http.delete(f"{collection.path}/people/s2").raise_for_status()
    erased = [each for each in decisions if each["person"] == "s2"]
    assert [each["non_mated_match"] for each in erased] == [identify(each)[0] for each in erased]


def test_groups_appear_in_the_table_the_page_and_the_json(dataset_directory, capsys):
    (dataset_directory.parent / "groups.csv").write_text(f"person,site\ns1,{MARKUP}\ns2,{MARKUP}\ns3,\x1b[2J\n")
    assert main(["evaluate", "faces", "--groups", "groups.csv"]) == 0
    output = capsys.readouterr().out
    assert (MARKUP in output, "too small" in output, "\x1b" in output) == (True, True, False)
    assert MARKUP in ReportParser(dataset_directory).text
    report = json.loads((dataset_directory.parent / "mien-report" / "report.json").read_text())
    groups = report["runs"][0]["service"]["groups"]
    assert [(each["value"], each["fnir"]["searches"]) for each in groups] == [(MARKUP, 4), ("\x1b[2J", 2), (None, 6)]


def test_evaluate_requires_a_dataset(capsys):
    assert main(["evaluate"]) == 1
    assert "--gallery and --probes" in capsys.readouterr().err


def test_evaluate_compares_engines_under_each_protocol(run_evaluate):
    options = "--engine mslbp-paper,1dlbp --protocol gallery --protocol disjoint --set samples=30 --set bits=512"
    runs = run_evaluate("--enrolled", "2", *options.split())["runs"]
    assert [(run["engine"], run["protocol"], len(run["cmc"])) for run in runs] == [
        ("mslbp-paper", "gallery", 6),
        ("mslbp-paper", "disjoint", 3),
        ("1dlbp", "gallery", 6),
        ("1dlbp", "disjoint", 3),
    ]
    assert all(run["rank1"]["searches"] == 6 and run["rank1"]["right"] >= 4 for run in runs)
    assert all(run["service"]["matched"]["count"] <= run["rank1"]["right"] for run in runs)
    assert all(run["service"]["fpir"]["searches"] == run["strangers"] for run in runs)
    assert runs[-1]["code_bytes"] == 64


def test_study_reports_ablations_sweeps_costs_and_weights(dataset_directory, run_evaluate):
    study = run_evaluate("--study", "--set", "samples=30", "--set", "regions=4", "--set", "iterations=40")["study"]
    assert [step["published"] for step in study["ladder"] if step["published"]] == [0.968, 0.978, 0.981, 0.992, 0.991]
    assert all(rank1["rate"] > 0.5 for step in study["ladder"] for rank1 in step["rank1"].values())
    assert (len(study["grid_sweep"]), len(study["costs"]["nearest"]), len(study["block_weights"])) == (15, 40, 4)
    assert study["variance_sweep"][0]["length"] < study["variance_sweep"][-1]["length"]
    assert "Block weights over the mean face" in ReportParser(dataset_directory).text


def test_evaluate_skips_detection_when_eyes_are_listed(dataset_directory, run_evaluate):
    Image.new("L", (92, 112), 128).save(dataset_directory / "s3" / "wall.png")
    header = "image,left_x,left_y,right_x,right_y\n"
    (dataset_directory / "fa.csv").write_text(header + "s1/1.pgm\ns2/1.pgm\ns3/wall.png,28,51,63,51\n")
    (dataset_directory / "fb.csv").write_text(header + "s1/3.pgm\ns2/2.pgm,280,510,630,510\ns4/1.pgm\n")
    report = run_evaluate("--gallery", str(dataset_directory / "fa.csv"), "--probes", str(dataset_directory / "fb.csv"))
    assert [item["image"] for item in report["failures"]] == ["s2/2.pgm"]
    assert (report["runs"][0]["rank1"]["right"], report["runs"][0]["rank1"]["searches"]) == (1, 2)


def test_evaluate_enrolls_the_central_face_of_several(dataset_directory, run_evaluate, orl):
    group = Image.new("L", (420, 200), 60)
    group.paste(Image.open(orl["s9"][0]).resize((110, 134)), (10, 30))
    group.paste(Image.open(orl["s2"][0]), (164, 44))
    group.save(dataset_directory / "s2" / "0.png")
    report = run_evaluate()
    assert not report["failures"]
    assert report["runs"][0]["rank1"]["searches"] == 13
    assert "s2" not in [item["person"] for item in report["runs"][0]["mistakes"]]


def test_evaluate_prints_a_table_by_default(dataset_directory, capsys):
    assert main(["evaluate", str(dataset_directory), "--out", "there"]) == 0
    output = capsys.readouterr().out
    assert "mslbp   starter" in output
    assert output.index("What the service would answer at a target FPIR of 1%") < output.index("hindsight")
    assert (dataset_directory.parent / "there" / "report.html").is_file()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--engine lbph", "no engine 'lbph'"),
        ("--set regions=4", "Nothing is fitted"),
        ("--engine 1dlbp --set regions=4", "no parameter 'regions'"),
        ("--engine 1dlbp --set bits=100", "bits: Input should be a multiple of 64"),
        ("--gallery fa.csv", "together"),
        ("--gallery absent --probes faces", "absent"),
        ("--target-fpir 1", "--target-fpir is 1."),
        ("--target-fpir nan", "--target-fpir is nan."),
        ("--enrolled 0", "at least 1"),
    ],
)
def test_evaluate_names_the_error_for_an_invalid_option(dataset_directory, capsys, options, message):
    assert main(["evaluate", str(dataset_directory), *options.split()]) == 1
    assert message in capsys.readouterr().err


def test_report_files_are_readable_by_their_owner_only(dataset_directory, run_evaluate):
    output_directory = dataset_directory.parent / "mien-report"
    paths = [output_directory, output_directory / "report.json", output_directory / "report.html"]
    run_evaluate()
    assert [path.stat().st_mode & 0o777 for path in paths] == [0o700, 0o600, 0o600]
    for path in paths[1:]:
        path.chmod(0o644)
    run_evaluate()
    assert [path.stat().st_mode & 0o777 for path in paths] == [0o700, 0o600, 0o600]
