"""Steps of a user in the console, through Playwright."""

import shutil

from PIL import Image
from playwright.sync_api import expect

from tests.support.images import encode_image
from tests.support.servers import ADMIN_KEY

expect.set_options(timeout=60_000)


def find_chromium():
    return next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)


def launch_chromium(playwright, video_path):
    """Launch a browser that reaches only loopback, and whose camera shows the MJPEG file at `video_path`."""
    flags = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={video_path}",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    return playwright.chromium.launch(executable_path=find_chromium(), args=flags)


def sign_in(page, server, collection, role="admin"):
    sign_in_with_key(page, server.create_key_headers(role, collection.name)["Authorization"].removeprefix("Bearer "))


def sign_in_with_key(page, api_key):
    page.get_by_label("API key").fill(api_key)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Identify")).to_be_visible()


def open_view(page, view):
    page.get_by_role("navigation").get_by_role("link", name=view, exact=True).click()
    expect(page.get_by_role("heading", name=view, exact=True, level=1)).to_be_visible()


def upload_image(page, image):
    data = image if isinstance(image, bytes) else encode_image(Image.open(image))
    page.locator("input[type=file]").set_input_files({"name": "<b>.jpg", "mimeType": "image/jpeg", "buffer": data})


def click_button(page, name):
    # A busy button may be about to open a dialog whose button has the same name.
    page.get_by_role("button", name=name, exact=True).and_(page.locator(":not([aria-busy=true])")).last.click()


def sign_in_unscoped(page, collection):
    sign_in_with_key(page, ADMIN_KEY)
    page.get_by_label("Collection", exact=True).select_option(collection.name)


def enter_view(page, server, collection, view):
    sign_in(page, server, collection)
    open_view(page, view)


def expect_text(page, text):
    expect(page.get_by_text(text)).to_be_visible()


def open_person(page, person):
    open_view(page, "People")
    page.locator(".people button").filter(has=page.get_by_text(person, exact=True)).click()


def hold_requests(page, url_pattern):
    """Return a list that collects the matching requests' routes. Each waits for its `continue_`."""
    routes = []
    page.route(url_pattern, lambda route: routes.append(route))
    return routes


def release_requests(page, routes):
    while not routes:
        page.wait_for_timeout(20)
    page.unroute_all()  # This also continues the requests that are held.
