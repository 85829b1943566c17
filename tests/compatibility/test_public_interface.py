"""Every public name of release 0.1.0 still exists and means the same. Additions are allowed."""

import inspect
import json
from io import BytesIO

import pytest
from PIL import Image, ImageFilter, ImageOps
from prometheus_client.parser import text_string_to_metric_families

import mien.client
from mien import errors, schemas

DOCUMENTATION_KEYS = {"description", "summary", "title", "example", "examples", "tags"}
NAME_MAPS = {"properties", "schemas"}  # Their keys are names, of which "title" is one.


@pytest.fixture(scope="module")
def public_names(released):
    return released.read_json("public_names.json")


def normalize_openapi(node, parent_key=None):
    """Drop the documentation, and turn lists that may grow into dictionaries, in which additions are allowed."""
    if isinstance(node, dict):
        keys = node.keys() if parent_key in NAME_MAPS else node.keys() - DOCUMENTATION_KEYS
        return {key: normalize_openapi(node[key], None if parent_key in NAME_MAPS else key) for key in keys}
    if not isinstance(node, list):
        return node
    if parent_key == "parameters":
        return {f"{item['in']} {item['name']}": normalize_openapi(item) for item in node}
    if parent_key in ("enum", "required"):
        return dict.fromkeys(node, True)
    return [normalize_openapi(item) for item in node]


def list_required_inputs(document):
    """Return the parameters and the top-level body fields that each operation requires."""
    inputs = set()
    for operation in (operation for methods in document["paths"].values() for operation in methods.values()):
        names = [parameter["name"] for parameter in operation.get("parameters", []) if parameter.get("required")]
        for content in operation.get("requestBody", {}).get("content", {}).values():
            schema = content.get("schema", {})
            schema = document["components"]["schemas"].get(schema.get("$ref", "").rpartition("/")[2], schema)
            names += schema.get("required", [])
        inputs |= {(operation["operationId"], name) for name in names}
    return inputs


def list_field_types(node, path="$"):
    """Return a (path, type) pair for every value in a JSON document, with the items of a list under one path."""
    if isinstance(node, dict):
        return {pair for key, value in node.items() for pair in list_field_types(value, f"{path}.{key}")}
    if isinstance(node, list):
        return {pair for item in node for pair in list_field_types(item, f"{path}[]")}
    return {(path, "float" if type(node) is int else type(node).__name__)}


def test_openapi_keeps_the_released_operations_and_schemas(new_installation, released, assert_compatible):
    old, new = released.read_json("openapi.json"), new_installation.request_json("GET", "/openapi.json")
    # These were declared as strings, and now have their structure. A 0.1.0 client's text is still accepted.
    for action, field in (("enroll", "metadata"), ("enroll", "box"), ("enroll-many", "people")):
        content = old["paths"][f"/v1/collections/{{collection}}/{action}"]["post"]["requestBody"]["content"]
        content["multipart/form-data"]["schema"]["properties"][field] = {}
    for section in ("paths", "components"):
        assert_compatible(normalize_openapi(old[section]), normalize_openapi(new[section]))
    operation_ids = {operation["operationId"] for methods in old["paths"].values() for operation in methods.values()}
    added_inputs = list_required_inputs(new) - list_required_inputs(old)
    assert [pair for pair in added_inputs if pair[0] in operation_ids] == []


def test_schemas_keep_their_names_and_fields(public_names):
    for name, fields in public_names["schemas"].items():
        assert getattr(schemas, name).model_fields.keys() >= set(fields), name
    assert {"PHOTO_BYTES", "EngineName", "Role", "Pick", "Rate", "Distance"} - set(dir(schemas)) == set()


def test_errors_keep_their_names_and_codes(public_names):
    for name, code in public_names["errors"].items():
        error = getattr(errors, name)("text", reason="blurred")
        assert isinstance(error, errors.MienError)
        assert (error.code, error.detail, error.extra) == (code, "text", {"reason": "blurred"})


@pytest.mark.parametrize("class_name", ["Client", "AsyncClient"])
def test_client_methods_accept_the_released_arguments(public_names, class_name):
    for method_name, released_parameters in public_names["client"][class_name].items():
        _, *parameters = inspect.signature(getattr(getattr(mien, class_name), method_name)).parameters.values()
        released_names = {parameter["name"] for parameter in released_parameters}
        kept = [
            {"name": parameter.name, "kind": parameter.kind.name, "default": repr(parameter.default)}
            for parameter in parameters
            # A new parameter breaks no caller if it is optional and keyword-only.
            if parameter.name in released_names
            or parameter.kind is not parameter.KEYWORD_ONLY
            or parameter.default is parameter.empty
        ]
        assert kept == released_parameters, method_name


def test_new_face_keeps_its_fields(public_names):
    assert list(inspect.signature(mien.client.NewFace).parameters) == public_names["new_face_fields"]


def repeat_horizontally(image):
    pair = ImageOps.expand(image, (0, 0, image.width, 0))
    pair.paste(image, (image.width, 0))
    return pair


@pytest.mark.parametrize(
    ("reason", "transform", "options"),
    [
        ("too_small", lambda image: image.resize((56, 56)), {}),
        ("too_dark", lambda image: image.point(lambda value: value // 24), {"cropped": True}),
        ("blurred", lambda image: image.filter(ImageFilter.GaussianBlur(4.5)), {"cropped": True}),
        ("not_a_face", lambda image: image.transpose(Image.Transpose.ROTATE_90), {"cropped": True}),
        ("already_named", repeat_horizontally, {"max_faces": 2}),
    ],
)
def test_identification_keeps_its_reason_codes(
    new_installation, released, released_archive, reason, transform, options
):
    client = new_installation.client.using(new_installation.restore_archive(released_archive))
    file = BytesIO()
    with Image.open(released.get_photo_path("1/0")) as image:
        transform(image).save(file, "PNG")
    assert {face.reason for face in client.identify(file.getvalue(), **options).faces} - {None} == {reason}


def test_metrics_keep_their_names_and_labels(new_installation, released, public_names):
    for action, form in (("enroll", {"person": "e-1042"}), ("identify", {})):
        new_installation.post_photo("default", action, released.get_photo_path("0/0"), **form)
    families = text_string_to_metric_families(new_installation.http.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    labels = {sample.name: sorted(sample.labels) for sample in samples}
    assert {name: labels.get(name) for name in public_names["metric_labels"]} == public_names["metric_labels"]
    assert {sample.labels.get("stage") for sample in samples} >= set(public_names["stages"])
    outcomes = {(sample.labels.get("action"), sample.labels.get("outcome")) for sample in samples}
    assert outcomes >= set(map(tuple, public_names["outcomes"]))


def test_import_report_keeps_its_header(new_installation, released, public_names):
    collection = new_installation.client.create_collection("import").name
    options = ["--by", "file", "--report", "refused.csv", "--collection", collection]
    process = new_installation.run_command("import", released.directory / "photos/2", *options)
    assert process.returncode == 1, process.stderr
    header, row = (new_installation.directory / "refused.csv").read_text("utf-8-sig").splitlines()
    assert header == public_names["import_report_header"]
    assert row.startswith("2.png,2,refused,no_face,")


def test_evaluation_report_keeps_its_fields(new_installation, released, assert_compatible):
    options = ["--study", "--set", "samples=0", "--set", "iterations=5", "--set", "regions=3", "--out", "report"]
    process = new_installation.run_command("evaluate", released.directory / "photos", *options)
    assert process.returncode == 0, process.stderr
    old = released.read_json("report.json")
    new = json.loads((new_installation.directory / "report/report.json").read_text(encoding="utf-8"))
    assert list_field_types(old) - list_field_types(new) == set()
    fields = ("engine", "protocol", "code_bytes", "rank1", "cmc")  # The distances in `mistakes` follow the starter.
    assert_compatible({field: old["runs"][0][field] for field in fields}, new["runs"][0], is_from_photo=True)
    assert_compatible([{field: old["failures"][0][field] for field in ("role", "image", "problem")}], new["failures"])
