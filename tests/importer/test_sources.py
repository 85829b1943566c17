import pytest

from mien.importer.sources import SourceOptions, open_source


@pytest.mark.parametrize(
    ("file_names", "label_by", "expected_ids"),
    [
        (["a (2).jpg", "a - Copy.jpg", "a.jpg", "e-1042.jpg"], None, ["a", "a", "a", "e-1042"]),
        (["a\xa0b /1.jpg", "e\u0301.jpg"], None, ["a b", "\u00e9"]),
        (["a_1.jpg", "a_2.jpg"], None, ["a_1", "a_2"]),
        (["a_1.jpg", "a_2.jpg", "12.jpg"], "numbered-file", ["12", "a", "a"]),
        (["e-1042 (2).jpg", "e-1042.jpg", "e-1042_2.jpg", "e-1043.jpg"], "numbered-file", [*["e-1042"] * 3, None]),
        (["IMG_0001.jpg", "a_0001.jpg", "a_0530.jpg"], "numbered-file", [None, "a", "a"]),
        (["IMG_0001.jpg", "a/IMG_0002.jpg"], None, [None, "a"]),
        (["a/1.jpg", "b/c/1.jpg"], None, ["a", None]),
        (["a/1.jpg", "b/c/1.jpg"], "folder", ["a", "c"]),
        (["a/1.jpg", "b/c/1.jpg"], "top-folder", ["a", "b"]),
        (["a/x.jpg", "b/y.jpg"], "file", ["x", "y"]),
    ],
)
def test_open_source_derives_person_ids_from_paths(tmp_path, file_names, label_by, expected_ids):
    for name in file_names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    with open_source(tmp_path, SourceOptions(label_by)) as (entries, _):
        assert [entry.person or None for entry in entries] == expected_ids
        assert [entry.error and entry.error.code for entry in entries] == [
            None if person else "no_person" for person in expected_ids
        ]
