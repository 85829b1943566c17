"""The current code reads and writes the archive, model files, crops and templates of release 0.1.0."""

import base64
import json
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

MODEL_IDS = {"mslbp": 1, "mslbp-paper": 2, "mslbp-paper without PCA": 3, "1dlbp": 4, "neural": 5}
for_each_model = pytest.mark.parametrize("model_id", MODEL_IDS.values(), ids=MODEL_IDS)


def test_restored_archive_exports_the_same_records(new_installation, released_archive, assert_compatible):
    archive = new_installation.export_archive(new_installation.restore_archive(released_archive))
    assert_compatible(vars(released_archive) | {"text": ""}, vars(archive) | {"text": ""})


@for_each_model
def test_model_encodes_stored_crops_to_the_released_templates(
    new_installation, released, released_archive, assert_compatible, model_id
):
    # An archive holds templates of its active model only, so activating another encodes every crop.
    assert released_archive.header["model_id"] != model_id
    expected = released.read_json("templates.json")[str(model_id)]
    collection = new_installation.restore_archive(released_archive)
    assert new_installation.run_job(collection, f"models/{model_id}/activate")["engine"] == expected["engine"]
    assert new_installation.export_archive(collection).get_templates() == expected["templates"]
    (face,) = new_installation.post_photo(collection, "identify", released.get_photo_path("0/2"))["faces"]
    distances = [{"distance": candidate["distance"]} for candidate in expected["candidates"]]  # Near ties may swap.
    assert_compatible(distances, face["candidates"], is_from_photo=True)


@for_each_model
def test_retrained_model_is_stored_under_the_released_keys(
    new_installation, released_archive, assert_compatible, model_id
):
    def describe_arrays(arrays):
        """Numeric arrays by type and dimension count; JSON strings by value."""
        return {
            name: json.loads(str(array)) if name in ("parameters", "network") else (array.dtype.str, array.ndim)
            for name, array in arrays.items()
        }

    released_model = released_archive.models[model_id - 1]
    collection = new_installation.restore_archive(released_archive)
    request = {"engine": released_model["engine"], "starter": not released_model["fitted_faces"], "force": True}
    new_model_id = new_installation.run_job(collection, "retrain", **request, **released_model["parameters"])["model"]
    archive = new_installation.export_archive(collection)
    expected = describe_arrays(released_archive.read_model_arrays(model_id))
    assert_compatible(expected, describe_arrays(archive.read_model_arrays(new_model_id)))
    assert_compatible(released_model["parameters"], archive.models[-1]["parameters"])
    assert archive.models[-1]["prior"].keys() >= released_model["prior"].keys()


@pytest.mark.parametrize("person_index", range(5))
def test_enrollment_gives_the_released_box_and_crop(new_installation, released, released_archive, person_index):
    collection = new_installation.client.create_collection(f"enrollment-{person_index}").name
    new_installation.client.using(collection).enroll("e-1042", released.get_photo_path(f"{person_index}/0"))
    (face,) = new_installation.export_archive(collection).faces
    expected = released_archive.faces[2 * person_index]
    assert (face["digest"], face["box"]) == (expected["digest"], expected["box"])

    # Alignment rounds differently on each CPU, so the pixels and the roll in the JPEG comment have a tolerance.
    crop, expected_crop = (Image.open(BytesIO(base64.b64decode(record["jpeg"]))) for record in (face, expected))
    assert (crop.format, crop.quantization) == ("JPEG", expected_crop.quantization)
    assert np.abs(np.asarray(crop, int) - np.asarray(expected_crop, int)).mean() < 0.5
    assert float(crop.info["comment"]) == pytest.approx(float(expected_crop.info["comment"]), abs=0.2)
