"""The Enroll and Identify views store the id that they show, and lose no photo, result or refusal."""

import io
import re

import pytest
from PIL import ExifTags, Image, ImageOps
from playwright.sync_api import expect

from tests.support.console import (
    click_button,
    enter_view,
    expect_text,
    hold_requests,
    open_view,
    release_requests,
    sign_in,
    sign_in_unscoped,
    upload_image,
)
from tests.support.images import create_group_photo, encode_image

NO_FACE = encode_image(Image.new("L", (99, 99)))


def submit_id(page, person):
    page.get_by_label("Person's id").fill(person)
    page.keyboard.press("Enter")


def ask_which_face(page, orl, person):
    upload_image(page, create_group_photo([orl["s1"][0], orl["s2"][0]]))
    submit_id(page, person)
    expect_text(page, f"Which is {person}?")


def list_ids(collection):
    return [item["person"] for item in collection.get_json("/people")["items"]]


def test_result_clears_when_camera_starts(page, server, collection, orl):
    collection.enroll("nina", orl["s1"][0])
    sign_in(page, server, collection)
    upload_image(page, orl["s1"][0])
    expect(page.locator("article h2")).to_have_text("nina")
    click_button(page, "Use the camera")
    expect(page.locator("video")).to_be_visible()
    assert page.locator("article").count() == 0
    click_button(page, "Cancel")
    expect_text(page, "Results appear here")


def test_face_is_stored_under_corrected_id(page, server, collection, orl):
    enter_view(page, server, collection, "Enroll")
    ask_which_face(page, orl, "bobb")
    expect(page.locator(".box.choice")).to_have_count(2)
    page.get_by_label("Person's id").fill("bob")
    expect_text(page, "Which is bob?")
    page.locator(".box.choice").last.click()
    expect_text(page, "Enrolled as bob")
    expect(page.get_by_label("Person's id")).to_have_value("")
    assert (list_ids(collection), collection.get_match(orl["s2"][0])) == (["bob"], "bob")


def test_id_that_is_corrected_after_a_change_of_view_is_confirmed(page, server, collection, orl):
    enter_view(page, server, collection, "Enroll")
    ask_which_face(page, orl, "bobb")
    open_view(page, "People")
    open_view(page, "Enroll")
    page.get_by_label("Person's id").fill("bob")
    click_button(page, "Face 1")
    expect_text(page, "Which is bob?")
    assert list_ids(collection) == []
    click_button(page, "Face 1")
    expect_text(page, "Enrolled as bob")


def test_enroll_asks_when_second_face_is_44_percent_of_first(page, server, collection, orl):
    photo = Image.new("L", (900, 600), 60)
    for person, scale, position in (("s1", 4, (60, 70)), ("s2", 4 * 0.44, (620, 200))):
        photo.paste(ImageOps.scale(Image.open(orl[person][0]), scale), position)
    enter_view(page, server, collection, "Enroll")
    upload_image(page, encode_image(photo))
    submit_id(page, "smaller")
    click_button(page, "Face 2")
    expect_text(page, "Enrolled as smaller")
    assert collection.get_match(orl["s2"][0]) == "smaller"


def test_pending_photos_are_shown_and_removable(page, server, collection, orl):
    enter_view(page, server, collection, "Enroll")
    upload_image(page, orl["s1"][0])
    submit_id(page, "a/b")
    expect(page.locator(".uploads .error")).to_have_text(re.compile("^An id must"))
    upload_image(page, orl["s2"][0])
    expect(page.locator(".uploads li > canvas")).to_have_count(2)
    page.get_by_role("button", name="Remove").first.click()
    submit_id(page, "next")
    expect_text(page, "Enrolled as next")
    assert (collection.get_json()["faces"], collection.get_match(orl["s2"][0])) == (1, "next")


def test_question_stays_when_another_photo_is_enrolled(page, server, collection, orl):
    enter_view(page, server, collection, "Enroll")
    ask_which_face(page, orl, "carl")
    upload_image(page, orl["s3"][0])
    submit_id(page, "dora")
    expect_text(page, "Enrolled as dora")
    expect_text(page, "Which is carl?")
    click_button(page, "Face 1")
    expect_text(page, "Enrolled as carl")
    assert collection.get_match(orl["s1"][0]) == "carl"


def test_identify_lists_24_faces_with_numbered_boxes(page, server, collection, orl):
    photo, paths = Image.new("L", (900, 600)), [photos[0] for photos in orl.values()]
    for row in range(4):
        photo.paste(Image.open(io.BytesIO(create_group_photo(paths[6 * row : 6 * row + 6], 1))), (0, 150 * row))
    face_count = len(collection.identify(data := encode_image(photo), max_faces=100)["faces"])
    sign_in(page, server, collection)
    upload_image(page, data)
    assert face_count > 20
    expect(page.locator("article")).to_have_count(face_count)
    expect(page.locator(".box")).to_have_text([str(index + 1) for index in range(face_count)])


@pytest.mark.parametrize("is_view_changed", [True, False])
def test_refusal_is_brought_into_view(page, server, collection, orl, is_view_changed):
    page.set_viewport_size({"width": 360, "height": 560})
    enter_view(page, server, collection, "Enroll")
    for image in (orl["s1"][0], NO_FACE, orl["s1"][0]):
        upload_image(page, image)
    routes = hold_requests(page, "**/enroll")
    submit_id(page, "nina")
    page.evaluate("scrollTo(0, 0)")
    if is_view_changed:
        open_view(page, "People")
    release_requests(page, routes)
    if is_view_changed:
        expect(page.get_by_text("1 photo was not enrolled as nina")).to_be_in_viewport()
        page.get_by_role("link", name="See why").click()
        expect_text(page, "No face was found")
    else:
        expect(page.get_by_text("No face was found")).to_be_in_viewport()


def test_adding_a_matched_face_under_a_new_id_warns(page, server, collection, orl):
    collection.enroll("nina", orl["s1"][0])
    sign_in(page, server, collection)
    upload_image(page, orl["s1"][0])
    click_button(page, "Add to their faces")
    submit_id(page, "other")
    expect_text(page, "This face also matches nina")


def test_webp_preview_is_upright_in_every_orientation(page, server, collection):
    sign_in(page, server, collection)
    image = Image.new("L", (60, 40))
    image.paste(255, (0, 0, 20, 20))
    script = """image => {
      const { naturalWidth: width, naturalHeight: height } = image;
      const context = new OffscreenCanvas(width, height).getContext("2d");
      context.drawImage(image, 0, 0);
      const isWhite = (x, y) => context.getImageData(x, y, 1, 1).data[0] > 128;
      return [width, [5, height - 5].flatMap((y) => [5, width - 5].map((x) => isWhite(x, y)))];
    }"""
    for orientation in range(1, 9):
        (exif := Image.Exif())[ExifTags.Base.Orientation] = orientation
        upload_image(page, data := encode_image(image, "WEBP", exif=exif))
        upright = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("L")
        corners = [upright.getpixel((x, y)) > 128 for y in (5, upright.height - 5) for x in (5, upright.width - 5)]
        assert page.get_by_alt_text("The chosen photo").evaluate(script) == [upright.width, corners], orientation


def test_errors_name_their_cause(page, server, collection, orl, tmp_path):
    page.clock.install()
    sign_in(page, server, collection)
    page.route("**/identify", lambda route: route.fulfill(status=413, body="<h1>Too large</h1>"))
    upload_image(page, orl["s1"][0])
    expect_text(page, "A proxy refused the upload as too large")
    page.unroute_all()
    routes = hold_requests(page, "**/identify")
    with page.expect_request("**/identify"):
        upload_image(page, orl["s1"][0])
    page.clock.fast_forward("02:00")
    expect_text(page, "did not answer in time")
    release_requests(page, routes)

    open_view(page, "Enroll")
    submit_id(page, "nina")
    expect_text(page, "Add a photo first")
    page.keyboard.insert_text("x")
    assert page.get_by_text("Add a photo first").count() == 0
    (path := tmp_path / "photo.jpg").write_bytes(NO_FACE)
    page.locator("input[type=file]").set_input_files(path)
    expect(page.locator(".uploads canvas")).to_be_visible()
    path.unlink()
    submit_id(page, "nina")
    expect_text(page, "moved, changed or deleted")


def test_controls_reset_when_camera_stops(page, server, collection):
    sign_in(page, server, collection)
    click_button(page, "Use the camera")
    expect_text(page, "Take photo")
    page.locator("video").evaluate("video => video.srcObject.getTracks()[0].dispatchEvent(new Event('ended'))")
    expect_text(page, "The camera has stopped")
    assert page.get_by_text("Take photo").count() == 0


def test_change_of_collection_keeps_photos_and_focus(page, server, collection, orl):
    sign_in_unscoped(page, server.create_collection())
    open_view(page, "Enroll")
    upload_image(page, orl["s1"][0])
    picker = page.get_by_label("Collection", exact=True)
    picker.focus()
    picker.select_option(collection.name)
    expect_text(page, "Ready to enroll")
    expect(picker).to_be_focused()
    submit_id(page, "nina")
    expect_text(page, "Enrolled as nina")
    assert list_ids(collection) == ["nina"]


def test_api_reference_enrolls_with_its_prefilled_form(browser, server, collection, orl):
    with browser.new_page() as page:
        page.goto(f"{server.url}/docs#/photos/enroll_face")
        page.set_extra_http_headers(server.create_key_headers("enrol"))
        click_button(page, "Try it out")
        page.get_by_placeholder("collection").fill(collection.name)
        upload_image(page, orl["s1"][0])
        with page.expect_response("**/enroll") as response:
            click_button(page, "Execute")
        assert response.value.status == 201, response.value.text()
    [person] = collection.get_json("/people")["items"]
    assert (person["metadata"], person["expires_at"]) == ({}, None)
