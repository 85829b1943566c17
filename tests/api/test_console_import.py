"""The console's import of a ZIP archive."""

import io
import struct
import zipfile

import openpyxl
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.console import (
    click_button,
    enter_view,
    expect_text,
    hold_requests,
    open_view,
    release_requests,
)
from tests.support.images import encode_image, write_zip


@pytest.fixture
def choose_zip(page, server, collection, tmp_path):
    """A function that writes a ZIP archive, passes its bytes through `alter`, and selects it."""

    def choose(contents_by_name, compression=zipfile.ZIP_DEFLATED, alter=bytes):
        data = alter(write_zip(tmp_path / "staff.zip", contents_by_name, compression).read_bytes())
        page.get_by_label("ZIP archive").set_input_files({"name": "staff.zip", "mimeType": "", "buffer": data})

    enter_view(page, server, collection, "Import")
    return choose


def start_import(page, collection):
    click_button(page, f"Import into {collection.name}")


def get_metadata_by_id(collection):
    return {item["person"]: item["metadata"] for item in collection.get_json("/people")["items"]}


def test_directories_are_imported_with_progress_and_refusals(page, collection, orl, choose_zip, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)  # So that small files get ZIP64 records.
    contents = {f"staff/{person}/1.pgm": orl[person][0] for person in list(orl)[:17]}
    contents |= {"staff/Jörg/1.pgm": orl["s1"][0], "staff/blank/1.jpg": encode_image(Image.new("L", (99, 99)))}
    choose_zip(contents | {"staff/notes.txt": "text", "__MACOSX/staff/._notes.csv": "fork"})
    expect_text(page, "19 photos of 19 people")
    expect_text(page, "Skipped: 1")
    routes = hold_requests(page, "**/enroll-many")
    start_import(page, collection)
    click_button(page, "Stop")
    open_view(page, "People")
    release_requests(page, routes)
    expect_text(page, "Stopped: 16 of 19 photos")
    page.get_by_role("link", name="Details").click()
    click_button(page, "Resume")
    expect_text(page, "Finished: 19 of 19 photos. 18 enrolled, 0 already enrolled, 1 refused.")
    expect(page.get_by_role("row").filter(has_text="blank/1.jpg")).to_contain_text("No face was found")
    expect_text(page, "The face also matches Jörg")
    assert collection.get_match(orl["s17"][0]) == "s17"


def test_workbook_in_archive_stores_only_selected_columns(page, collection, orl, choose_zip):
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    for row in (["Employee ID", "Full name", "Salary"], [42, "Jörg", 100], [43, "Nina", 200], [44, "Absent", 300]):
        workbook.active.append(row)
    workbook.save(buffer)
    choose_zip({"roster.xlsx": buffer.getvalue(), "photos/00042.pgm": orl["s1"][0], "photos/00043.pgm": orl["s2"][0]})
    expect_text(page, "has the columns Employee ID, Full name, Salary")
    page.get_by_label("Id column").select_option("Employee ID")
    expect_text(page, "salary: 100")
    expect_text(page, "Cannot be imported: 1")
    page.get_by_role("checkbox", name="salary").uncheck()
    start_import(page, collection)
    expect_text(page, "2 enrolled, 0 already enrolled, 1 refused")
    assert list(get_metadata_by_id(collection).values()) == [{"full_name": "Jörg"}, {"full_name": "Nina"}]


def test_separate_roster_asks_for_encoding_and_id_column(page, collection, orl, choose_zip):
    choose_zip({"a.pgm": orl["s1"][0]}, zipfile.ZIP_STORED)
    roster = "Kürzel;Abteilung;Photo\njö;Büro;a.pgm\n".encode("cp1252")
    page.get_by_label("Roster (optional)").set_input_files({"name": "r.csv", "mimeType": "", "buffer": roster})
    expect_text(page, 'choose its "Roster encoding"')
    page.get_by_label("Roster encoding").select_option("cp1252")
    expect_text(page, '"Id column"')
    page.get_by_label("Id column").select_option("Kürzel")
    start_import(page, collection)
    expect_text(page, "1 enrolled")
    assert get_metadata_by_id(collection) == {"jö": {"abteilung": "Büro"}}
    click_button(page, "Import another")
    choose_zip({"next.pgm": orl["s2"][0]})
    expect(page.get_by_role("cell", name="next", exact=True)).to_be_visible()


def test_file_names_in_a_code_page_need_their_encoding(page, orl, choose_zip):
    choose_zip({"S_ren.pgm": orl["s1"][0]}, alter=lambda data: data.replace(b"S_ren", "Søren".encode("cp850")))
    expect_text(page, "The file names are not utf-8")
    page.get_by_label("File name encoding").select_option("cp850")
    expect(page.get_by_role("cell", name="Søren", exact=True)).to_be_visible()


def test_damaged_and_oversized_archives_are_refused(page, collection, orl, choose_zip):
    def replace_value(old, new):
        return lambda data: data.replace(struct.pack("<I", old), struct.pack("<I", new))

    zeros = bytes(1_000_003)
    choose_zip({"a.pgm": orl["s1"][0]}, alter=lambda data: data[:-30])
    expect_text(page, "not a ZIP archive, or is truncated")
    choose_zip({"a.jpg": zeros}, alter=replace_value(len(zeros), 2**30))
    expect_text(page, "expands to over 100 times its size")
    for compression, alter, expected_text in (
        (zipfile.ZIP_DEFLATED, replace_value(len(zeros), 2**25), "over 25 MB"),
        (zipfile.ZIP_DEFLATED, replace_value(len(zeros), 1000), "corrupt"),
        (zipfile.ZIP_STORED, replace_value(zipfile.crc32(zeros), 1), "corrupt"),
        (zipfile.ZIP_BZIP2, bytes, "Compression method 12 is not supported"),
    ):
        choose_zip({"a.jpg": zeros}, compression, alter)
        start_import(page, collection)
        expect_text(page, expected_text)
        click_button(page, "Import another")
