import csv
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.images import create_group_photo, encode_image
from tests.support.servers import wait_until

SYSTEM_FILES = [
    ".DS_Store",
    "e-1/._1.jpg",
    "e-1/Thumbs.db",
    "desktop.ini",
    "__MACOSX/e-1/1.jpg",
    "e-1/1.jpg:Zone.Identifier",
]


def write_files(directory, files):
    for name, content in files.items():
        (path := Path(directory, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.read_bytes())
    return directory


def write_zip(name, files):
    with zipfile.ZipFile(name, "w") as archive:
        for member, content in files.items():
            archive.writestr(member, content if isinstance(content, bytes) else content.read_bytes())
    return name


def get_face_counts(collection):
    return {item["person"]: item["faces"] for item in collection.get_json("/people")["items"]}


def list_dry_run_ids(mien, *arguments):
    return [item["person"] or None for item in mien("import", *arguments, "--dry-run", "--json").json]


def read_report():
    with Path("mien-refused.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("source_type", ["directory", "zip", "zip of the directory"])
def test_import_enrolls_same_faces_from_directory_and_zip(mien, collection, orl, source_type):
    files = {
        "e-1/1.pgm": orl["s1"][0],
        "e-1/2.PGM": orl["s1"][1],
        "007/a.pgm": orl["s2"][0],
        "e\u0301.pgm": orl["s3"][0],
    }
    files |= dict.fromkeys(SYSTEM_FILES, b"system file")
    if source_type == "zip of the directory":
        files = {f"staff/{name}": content for name, content in files.items()}
    source = write_files("staff", files) if source_type == "directory" else write_zip("photos.zip", files)
    result = mien("import", source)
    assert (result.status, result.err) == (0, "")
    assert get_face_counts(collection) == {"007": 1, "e-1": 2, "\u00e9": 1}
    assert mien("import", source, "--json").json["already_enrolled"] == 4
    assert collection.get_json()["faces"] == 4


def test_import_requires_by_option_when_zip_has_one_ambiguous_directory(mien):
    files = dict.fromkeys(["staff/a.jpg", "staff/b.jpg"], b"")
    assert list_dry_run_ids(mien, write_zip("staff.zip", files)) == ["a", "b"]
    assert "--by folder" in mien("import", write_zip("other.zip", files)).err
    assert list_dry_run_ids(mien, "other.zip", "--by", "folder") == ["staff", "staff"]


def test_import_decodes_zip_names_without_utf8_flag(mien):
    zip_bytes = Path(write_zip("plain.zip", {"Zo##/1.jpg": b"", "b/1.jpg": b""})).read_bytes()
    Path("mac.zip").write_bytes(zip_bytes.replace(b"Zo##", "Zoë".encode()))
    Path("windows.zip").write_bytes(zip_bytes.replace(b"Zo##", "Zoëy".encode("cp850")))
    assert list_dry_run_ids(mien, "mac.zip") == ["Zoë", "b"]
    assert "--zip-encoding" in mien("import", "windows.zip").err
    assert list_dry_run_ids(mien, "windows.zip", "--zip-encoding", "cp850") == ["Zoëy", "b"]


@pytest.mark.parametrize(
    "text",
    [
        "image,person,team\np/1.pgm,007,stores\np/2.pgm,e-2,\n",
        '\ufeffStaff photos;;\r\n;;\r\nPath;ID;Team\r\np\\1.pgm;"007";stores\r\n;;\r\np\\2.pgm;e-2;\r\n',
        'person\tfile\tmetadata\n007\tp/1.pgm\t{"team": "stores"}\ne-2\tp/2.pgm\t\n',
    ],
)
def test_import_reads_every_csv_dialect(mien, collection, orl, text):
    write_files("list", {"p/1.pgm": orl["s1"][0], "p/2.pgm": orl["s2"][0], "people.csv": text.encode()})
    assert mien("import", "list/people.csv").status == 0
    people = {item["person"]: item["metadata"] for item in collection.get_json("/people")["items"]}
    assert people == {"007": {"team": "stores"}, "e-2": {}}


def test_import_report_has_reasons_and_escapes_formulas(mien, collection, orl):
    write_files(
        ".", {"good.pgm": orl["s1"][0], "two.jpg": create_group_photo([orl["s2"][0], orl["s3"][0]]), "empty.jpg": b""}
    )
    rows = ["good.pgm,=1+1", "two.jpg,@a", "empty.jpg,a;=1+1", "+missing.jpg,<b>", "good.pgm,a/b", "good.pgm,1.2E+11"]
    Path("people.csv").write_text("\n".join(["image,person", *rows]))
    assert mien("import", "people.csv").status == 1
    assert get_face_counts(collection) == {"=1+1": 1}
    assert all(row["reason"] for row in read_report())
    assert {(row["file"], row["person"], row["code"]) for row in read_report()} == {
        ("two.jpg", "'@a", "multiple_faces"),
        ("empty.jpg", "a;'=1+1", "unreadable_image"),
        ("'+missing.jpg", "<b>", "unreadable_file"),
        ("good.pgm", "a/b", "no_person"),
        ("good.pgm", "1.2E+11", "no_person"),
    }


def test_import_refuses_a_mismatch_unless_forced(mien, collection, orl, astronaut):
    write_files("photos", {"a/1.pgm": orl["s1"][0], "a/2.jpg": encode_image(astronaut), "b/1.pgm": orl["s2"][0]})
    assert mien("import", "photos").status == 1
    assert [(row["file"], row["code"]) for row in read_report()] == [("a/2.jpg", "face_mismatch")]
    assert get_face_counts(collection) == {"a": 1, "b": 1}
    result = mien("enroll", "b", "photos/a/2.jpg")
    assert (result.status, "--force" in result.err) == (1, True)
    assert mien("import", "photos", "--force").status == mien("enroll", "b", "photos/a/2.jpg", "--force").status == 0
    assert get_face_counts(collection) == {"a": 2, "b": 2}


def test_repeated_import_enrolls_no_earlier_mismatch(mien, orl):
    write_files("photos", {f"{person}/{photo.name}": photo for person in list(orl)[:20] for photo in orl[person][:5]})
    first, second = (mien("import", "photos", "--json").json for _ in range(2))
    assert (second["enrolled"], second["left_out"]) == (0, first["left_out"])


@pytest.mark.parametrize("job_count", [1, 4])
def test_import_warns_about_one_face_under_several_ids(mien, orl, astronaut, job_count):
    files = {"a.pgm": orl["s1"][0], "b.pgm": orl["s1"][0], "e.pgm": orl["s2"][0]}
    write_files("photos", files | {"c.jpg": encode_image(astronaut), "d.png": encode_image(astronaut, "PNG")})
    result = mien("import", "photos", "--jobs", job_count, "--json")
    pairs = [({pair["person"], pair["other_person"]}, pair["evidence"]) for pair in result.json["duplicates"]]
    assert (result.status, pairs) == (0, [({"a", "b"}, "same_file"), ({"c", "d"}, "face_match")])
    assert "2 pairs of ids may have the same face" in mien("import", "photos").err


def test_import_continues_when_zip_member_is_invalid(mien, collection, orl):
    files = {"a/1.pgm": orl["s1"][0], "b/1.jpg": b"valid data", "c/1.jpg": bytes(26 * 2**20), "notes.txt": b""}
    path = Path(write_zip("photos.zip", files))
    path.write_bytes(path.read_bytes().replace(b"valid data", b"corruption"))
    mien("import", path)
    assert get_face_counts(collection) == {"a": 1}
    assert [row["code"] for row in read_report()] == ["unreadable_image", "image_too_large", "not_a_photo"]


def test_import_enrolls_central_face_with_pick_option(mien, collection, orl):
    write_files("photos", {"middle.jpg": create_group_photo([orl[person][0] for person in ("s1", "s2", "s3")])})
    assert mien("import", "photos", "--pick", "central").status == 0
    assert collection.get_match(orl["s2"][0]) == "middle"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.zip", b"PK", "not a ZIP"),
        ("a.csv", b"x,y\n1,2", "has the columns x, y"),
        ("a.xlsx", b"PK\x03\x04", "workbook"),
    ],
)
def test_import_reports_cause_when_source_is_unreadable(mien, name, content, cause):
    write_files(".", {name: content})
    result = mien("import", name)
    assert (result.status, cause in result.err) == (1, True)


def test_import_resumes_to_same_gallery_when_killed(mien, server, collection, orl):
    write_files("photos", {f"{person}/{photo.name}": photo for person in list(orl)[:20] for photo in orl[person][:5]})
    reference_collection = server.create_collection()
    mien("import", "photos", on=reference_collection.name)
    with subprocess.Popen(
        [sys.executable, "-m", "mien", "import", "photos", "-c", collection.name, "--jobs=1"]
    ) as process:
        wait_until(lambda: collection.get_json()["faces"] >= 20)
        process.kill()
    # The checkpoint must not skip a face that has been erased since.
    server.http.delete(f"{collection.path}/people/s1").raise_for_status()
    totals = mien("import", "photos", "--json").json
    assert min(totals["enrolled"], totals["already_enrolled"]) >= 4

    def list_faces(target):
        return sorted((face["person"], *face["box"].values()) for face in target.get_json("/faces")["items"])

    assert list_faces(collection) == list_faces(reference_collection)
    assert list(Path("data/imports").iterdir()) == []


def write_csv(header, *rows):
    Path("people.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
    return "people.csv"


def test_import_keeps_two_employees_with_one_name_apart(mien, collection, orl):
    write_files(".", {"1.pgm": orl["s1"][0], "2.pgm": orl["s2"][0]})
    source = write_csv("Employee ID,Name,Salary,Photo", "007,John Smith,100,1.pgm", "008,John Smith,100,2.pgm")
    result = mien("import", source)
    assert (result.status, get_face_counts(collection)) == (1, {})
    assert result.err.endswith("Choose one with --id-column: employee_id, name.\n")

    assert mien("import", source, "--id-column", "Employee ID").status == 0
    assert get_face_counts(collection) == {"007": 1, "008": 1}
    assert collection.get_json("/people/007")["metadata"] == {"name": "John Smith", "salary": "100"}


@pytest.mark.parametrize(
    ("columns", "candidates"),
    [
        ("Staff No.,Name", "staff_no., name"),
        ("badge_number,name", "badge_number, name"),
        ("EmployeeID,Name", "employeeid, name"),
        ("Employee #,Name", "employee, name"),
        ("E-mail address,Name", "e_mail_address, name"),
        ("id,person", "id, person"),
        ("person_id,person", "person_id, person"),
        ("Employee ID,ID", "employee_id, id"),
        ("subject_id,subject", "subject_id, subject"),
        ("Employee ID,Full Name", "employee_id"),
        ("Matricule,Nom", "matricule, nom"),
    ],
)
def test_import_refuses_an_ambiguous_header_and_lists_the_candidates(mien, columns, candidates):
    result = mien("import", write_csv(f"{columns},photo", "1,Ann,1.jpg", "2,Bo,2.jpg"), "--dry-run")
    assert result.status == 1
    assert result.err.endswith(f"--id-column: {candidates}.\n")


@pytest.mark.parametrize("columns", ["matricule,name", "badge_number,person", "name,id"])
def test_import_refuses_an_id_column_whose_rows_another_column_separates(mien, columns):
    result = mien("import", write_csv(f"{columns},photo", "1,A B,1.jpg", "2,A\xa0B,2.jpg", "3,C,3.jpg"), "--dry-run")
    assert result.status == 1
    assert result.err.endswith(f"--id-column: {columns.replace(',', ', ')}.\n")


@pytest.mark.parametrize(
    ("columns", "values"),
    [
        ("name,team", "xxy"),
        ("name,pose", "xyx"),
        ("name,photo_id", "123"),
        ("name,employee_id", ["", "", ""]),
        ("id,name", "xxy"),
        ("id,department_id", "112"),
        ("subject,name", "xxy"),
        ("person,badge_number", "112"),
        ("person_id,name", "xxy"),
    ],
)
def test_import_selects_an_unambiguous_id_column(mien, columns, values):
    rows = [f"{index}.jpg,{person},{value}" for index, (person, value) in enumerate(zip("aab", values, strict=True))]
    assert list_dry_run_ids(mien, write_csv(f"image,{columns}", *rows)) == ["a", "a", "b"]


def test_id_column_option_must_name_a_column_of_a_csv(mien):
    source = write_csv("Matricule;Name;Photo", "1;Ann;1.jpg", "2;Ann;2.jpg")
    assert list_dry_run_ids(mien, source, "--id-column", "MATRICULE") == ["1", "2"]
    assert list_dry_run_ids(mien, source, "--id-column", "name") == ["Ann", "Ann"]
    for column in ("staff", "photo", ""):
        assert mien("import", source, "--id-column", column).err.startswith(
            "mien: people.csv has the columns Matricule, Name, Photo (line 1). --id-column"
        )
    assert "applies to a CSV" in mien("import", write_files("photos", {"a.jpg": b""}), "--id-column", "id").err


def test_import_restricts_an_existing_report_to_its_owner(mien):
    report = Path("mien-refused.csv")
    report.write_text("stale\n" * 1000)
    report.chmod(0o644)
    mien("import", write_files("photos", {"a.jpg": b""}))
    assert (report.stat().st_mode & 0o777, [row["person"] for row in read_report()]) == (0o600, ["a"])
