import re

import pytest


def test_every_v1_route_rejects_unknown_query_field(server, collection):
    paths = server.http.get("/openapi.json").json()["paths"]
    operations = [(method, path) for path in paths if path.startswith("/v1/") for method in paths[path]]
    assert len(operations) > 25
    for method, path in operations:
        url = re.sub(r"{\w+}", "1", path.replace("{collection}", collection.name))
        response = server.http.request(method, url, params={"team": "IT"})
        assert (response.status_code, response.json()["code"]) == (422, "invalid_request"), (method, path)
        assert "Unknown query field 'team'" in response.json()["detail"]


@pytest.mark.parametrize("action", ["identify", "verify", "enroll", "enroll-many"])
@pytest.mark.parametrize("value", ["0.1", ""])
def test_photo_route_rejects_unknown_form_field(collection, orl, action, value):
    response = collection.post_image(action, orl["s1"][0], treshold=value)
    assert response.status_code == 422
    assert re.match(r"Unknown form field 'treshold'\. .*: image, ", response.json()["detail"])


@pytest.mark.parametrize("body", [{"data": {"confirm": "x"}}, {"files": {"confirm": (None, "x")}}])
def test_route_without_body_rejects_form_field(server, collection, body):
    response = server.http.request("DELETE", collection.path, **body)
    assert response.json()["detail"] == "Unknown form field 'confirm'. This route takes no form fields."
    assert collection.get_json()["name"] == collection.name


def test_unknown_field_name_is_escaped_and_truncated(server, collection):
    detail = server.http.get(f"{collection.path}/people?%1b%0a%e2%80%ae{'x' * 500}").json()["detail"]
    expected_name = r"\x1b\n\u202e" + "x" * 37
    assert detail == f"Unknown query field '{expected_name}'. This route takes these query fields: q, cursor, limit."
