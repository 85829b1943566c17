import json

import pytest

from mien.schemas.fields import normalize_person_id, validate_metadata


@pytest.mark.parametrize(
    "text", ["", " ", ".", "..", "a/b", "a\nb", "a\0", "\u202eevil", "\u200d", "x" * 201, "\ud800"]
)
def test_normalize_person_id_rejects_unsafe_text(text):
    with pytest.raises(ValueError, match="an id"):
        normalize_person_id(text)


def test_normalize_person_id_checks_length_after_normalization():
    assert normalize_person_id("e\u0301" * 200) == "é" * 200


def test_normalize_person_id_keeps_zero_width_joiner():
    assert normalize_person_id("می\u200cرود") == "می\u200cرود"


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (float("nan"), "NaN"),
        ("\ud800", "surrogates"),
        ("x" * 17_000, "the limit is 16384"),
        (json.loads("[" * 20 + "]" * 20), "16 levels"),
    ],
    ids=["nan", "surrogate", "too large", "too deep"],
)
def test_validate_metadata_rejects_unserializable_or_oversized_value(value, message):
    with pytest.raises(ValueError, match=f"metadata.*{message}"):
        validate_metadata({"key": value})
