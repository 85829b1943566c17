"""Calls from a page on another origin."""

import json
import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect
from pydantic import ValidationError

from mien.settings import Settings
from tests.support.images import encode_image
from tests.support.servers import CollectionClient, Server

HOW_TO = Path(__file__).parents[2] / "docs/how-to/identify-in-a-browser.md"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The origin of a static web server, and its directory."""
    directory = tmp_path_factory.mktemp("site")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory)) as web_server:
        threading.Thread(target=web_server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{web_server.server_port}", directory
        web_server.shutdown()


@pytest.fixture(scope="module")
def cors_server(site, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("cors") / "data", cors_origins=f"https://a.example, {site[0]}/") as instance:
        yield instance


def send_preflight(server, path, origin):
    headers = {"Origin": origin, "Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "x-api-key"}
    return server.http.options(path, headers=headers).headers.get("Access-Control-Allow-Origin")


def test_how_to_page_shows_name_with_identify_key(browser, site, cors_server, astronaut):
    collection, (origin, directory) = CollectionClient(cors_server.http), site
    collection.enroll("e-1", encode_image(astronaut), metadata=json.dumps({"name": "Jörg <b>", "salary": 1}))
    cors_server.http.patch(collection.path, json={"public_metadata_keys": ["name"]}).raise_for_status()
    key = cors_server.create_key_headers("identify", "default")["Authorization"].removeprefix("Bearer ")
    html = re.search("```html(.*?)```", HOW_TO.read_text(), re.DOTALL)[1]
    (directory / "index.html").write_text(
        html.replace("http://127.0.0.1:8000", cors_server.url).replace("IDENTIFY_KEY", key)
    )
    with browser.new_page() as page:
        page.goto(origin)
        page.wait_for_function("document.querySelector('video').currentTime > 0")
        page.get_by_role("button").click()
        expect(page.get_by_role("status")).to_have_text("Hello Jörg <b>", timeout=60_000)


@pytest.mark.parametrize("path", ["/v1/collections/default/identify", "/api/v1/recognition/recognize"])
def test_only_configured_origins_are_allowed(server, cors_server, path):
    assert send_preflight(cors_server, path, "https://a.example") == "https://a.example"
    assert send_preflight(cors_server, path, "https://a.example.org") is None
    assert send_preflight(server, path, "https://a.example") is None
    error = cors_server.http.post(path, headers={"Origin": "https://a.example", "Authorization": "Bearer wrong"})
    assert (error.status_code, error.headers["Access-Control-Allow-Origin"]) == (401, "https://a.example")
    assert "Access-Control-Allow-Credentials" not in error.headers


def test_origins_are_normalized_as_browsers_send_them():
    settings = Settings(cors_origins=" HTTPS://Bücher.example:443/ ,capacitor://localhost,")
    assert settings.cors_origins == ("https://xn--bcher-kva.example", "capacitor://localhost")


@pytest.mark.parametrize("origin", ["a.example", "https://a.example/kiosk", "https://*.example", "null"])
def test_invalid_origin_is_rejected(origin):
    with pytest.raises(ValidationError, match="give origins such as"):
        Settings(cors_origins=origin)
