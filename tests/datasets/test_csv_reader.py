import pytest

from mien.datasets.csv_reader import read_rows
from mien.errors import InvalidRequest

BASIC_CSV = "person,image,left_x\n007,Zoë 1.jpg,12.5\n"


@pytest.fixture
def read_csv(tmp_path):
    def read_csv(content):
        path = tmp_path / "list.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_rows(path, ["person", "image"])

    return read_csv


@pytest.mark.parametrize(
    "content",
    [
        BASIC_CSV,
        BASIC_CSV.encode("utf-8-sig"),
        BASIC_CSV.replace(",", "\t").encode("utf-16"),
        BASIC_CSV.replace("\n", "\r\n"),
        BASIC_CSV.replace("\n", "\r"),
        "sep=;\nperson;image;left_x\n007;Zoë 1.jpg;12,5",
        'Staff, "May\n\n Person ,IMAGE,Left X,,\n,,,,\n007, Zoë 1.jpg ,12.5,,\n\n',
        '"left-x", "image", "person" \n"12,5", "Zoë 1.jpg", "007" \n',
        BASIC_CSV + "person,image,left_x\n",
    ],
)
def test_read_rows_returns_same_cells_for_every_dialect(read_csv, content):
    (row,) = read_csv(content)
    assert (row.cells["person"], row.cells["image"], row.parse_number("left_x")) == ("007", "Zoë 1.jpg", 12.5)
    assert set(row.cells) == {"person", "image", "left_x"}


def test_read_rows_records_line_numbers_and_pads_short_rows(read_csv):
    rows = read_csv('Title\nperson,image,note\na,a.jpg,"two\nlines"\n\nb,b.jpg\n')
    assert [(row.line, row.cells["note"]) for row in rows] == [(3, "two\nlines"), (6, "")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no header.*person, image"),
        ("name,image\na,a.jpg\n", "no header"),
        (BASIC_CSV.encode("cp1252"), "line 2: this is not Unicode"),
        (b"PK\x03\x04rest", "not a readable .xlsx workbook"),
        ("person,image,Person\n", "line 1: there are two columns named 'person'"),
        (BASIC_CSV + "Doe, Jo,b.jpg,3\n", "line 3: there are more cells"),
        (BASIC_CSV + ",b.jpg\n", "line 3: person is empty"),
        (BASIC_CSV + '"b,b.jpg\nc,c.jpg\n', "line 3: this is not valid CSV"),
    ],
)
def test_read_rows_reports_line_and_cause_when_malformed(read_csv, content, message):
    with pytest.raises(InvalidRequest, match=message):
        read_csv(content)


@pytest.mark.parametrize(("text", "message"), [("1,234", "1234 or 1.234"), ("nan", "plain"), ("1.234,5", "plain")])
def test_parse_number_rejects_ambiguous_or_invalid_text(read_csv, text, message):
    (row,) = read_csv(f"person;image;x\na;a.jpg;{text}\n")
    with pytest.raises(InvalidRequest, match=f"line 2: x is .*{message}"):
        row.parse_number("x")
