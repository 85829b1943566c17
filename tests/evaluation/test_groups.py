import pytest

from mien.errors import InvalidRequest
from mien.evaluation.groups import load_attributes

PEOPLE = {"007", "Zoë", "kim"}


def load_text(tmp_path, text):
    (tmp_path / "groups.csv").write_text(text, encoding="utf-8")
    return load_attributes(tmp_path / "groups.csv", PEOPLE)


def test_attributes_ignore_case_empty_cells_and_other_people(tmp_path):
    text = (
        "\ufeffStaff\n\nSite;Person;Age band;Notes\nNorth;007;;\nnorth;Zoe\u0308;20-29;\nSouth;other;;x\nNorth;007;;\n"
    )
    assert load_text(tmp_path, text) == {"site": {"007": "North", "Zoë": "North"}, "age_band": {"Zoë": "20-29"}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,site\nkim,a\n", "no header"),
        ("person\nkim\n", "no attribute"),
        ("person,site\nother,a\n", "No person in"),
        ("person,site\nkim,a\n7,a\n", "line 3: the person '7' is '007'"),
        ("person,site\nkim,a\nkim,b\n", "line 3: site of 'kim' is 'b', and 'a'"),
    ],
)
def test_attributes_raise_for_an_invalid_file(tmp_path, text, message):
    with pytest.raises(InvalidRequest, match=message):
        load_text(tmp_path, text)
