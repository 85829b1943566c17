"""The console in Chromium, with a still image as its fake camera."""

import base64
import re
import zipfile

import httpx
from PIL import Image
from playwright.sync_api import expect
from standardwebhooks import Webhook

from tests.support.cameras import serve_mjpeg
from tests.support.console import click_button, open_view, sign_in, upload_image
from tests.support.head_turns import record_turns
from tests.support.id_cards import create_card
from tests.support.images import create_group_photo, encode_image, enroll_people
from tests.support.receivers import WebhookReceiver

XSS_PERSON_ID = '<img src=x onerror="document.title=1">=1+1 %2F?#'


def test_console_enrolls_identifies_retrains_and_erases(page, server, collection, orl):
    sign_in(page, server, collection)
    expect(page.get_by_text("Nobody is enrolled yet")).to_be_visible()
    open_view(page, "Enroll")
    for person, face in [(XSS_PERSON_ID, "s1"), *((f"e-{n}", f"s{n}") for n in range(2, 6))]:
        upload_image(page, orl[face][0])
        page.keyboard.insert_text(person)
        page.keyboard.press("Enter")
        expect(page.get_by_text(f"Enrolled as {person}")).to_be_visible()

    open_view(page, "Identify")
    upload_image(page, create_group_photo([orl["s1"][0], orl["s9"][0]]))
    expect(page.locator("article h2")).to_have_count(2)
    assert sorted(page.locator("article h2").all_inner_texts()) == [XSS_PERSON_ID, "Unknown"]
    expect(page.locator(".candidates img")).to_have_count(6)
    expect(page.get_by_role("img", name="within the threshold")).to_have_count(1)
    container, box = page.locator(".image-container").bounding_box(), page.locator(".box.matched").bounding_box()
    assert container["x"] < box["x"] < box["x"] + box["width"] < container["x"] + container["width"] / 2

    open_view(page, "Model")
    page.get_by_label("even if it scores lower").check()
    click_button(page, "Retrain")
    expect(page.get_by_role("progressbar")).to_be_visible()
    expect(page.get_by_text("Model 2 is now active")).to_be_visible()
    expect(page.get_by_role("cell", name="Model 1 (before)")).to_be_visible()
    click_button(page, "Roll back")
    click_button(page, "Roll back")
    expect(page.get_by_text("Model 1 is now active")).to_be_visible()

    open_view(page, "People")
    page.get_by_label("Search by id").fill("<IMG")
    expect(page.locator(".people .id")).to_have_text([XSS_PERSON_ID])
    page.locator(".people button").click()
    click_button(page, "Erase")
    click_button(page, "Erase person")
    expect(page.get_by_text("No id contains that")).to_be_visible()
    assert (collection.get_json()["people"], collection.get_match(orl["s1"][0])) == (4, None)
    assert page.title() == "People · Mien"


def test_console_accepts_camera_and_dropped_image_on_mobile_viewport(page, server, collection, astronaut):
    page.set_viewport_size({"width": 360, "height": 700})
    sign_in(page, server, collection)
    click_button(page, "Use the camera")
    track = page.locator("video").evaluate_handle("video => video.srcObject.getTracks()[0]")
    click_button(page, "Take photo")
    click_button(page, "Enroll this face")
    page.keyboard.insert_text("e" * 200)
    page.keyboard.press("Enter")
    expect(page.locator("article h2")).to_have_text("e" * 200)
    assert track.evaluate("track => track.readyState") == "ended"

    for view in ("People", "Duplicates", "Model", "Enroll", "Identify"):
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        open_view(page, view)
    script = "bytes => { const t = new DataTransfer(); t.items.add(new File([new Uint8Array(bytes)], 'a')); return t }"
    data_transfer = page.evaluate_handle(script, list(encode_image(astronaut.crop((100, 0, 350, 250)))))
    page.get_by_text("Drop a photo here").dispatch_event("drop", {"dataTransfer": data_transfer})
    expect(page.locator("article h2")).to_have_text("e" * 200)


def test_console_reports_invalid_file_and_offers_choice_for_multiple_faces(page, server, collection, orl):
    sign_in(page, server, collection, "enrol")
    upload_image(page, b"not a photo")
    expect(page.get_by_text("The file is not an image")).to_be_visible()
    upload_image(page, encode_image(Image.new("L", (99, 99))))
    expect(page.get_by_text("No face found")).to_be_visible()
    open_view(page, "Enroll")
    upload_image(page, create_group_photo([orl["s1"][0], orl["s2"][0]]))
    page.keyboard.insert_text("right")
    page.keyboard.press("Enter")
    click_button(page, "Face 2")
    expect(page.get_by_text("Enrolled as right")).to_be_visible()
    assert collection.get_match(orl["s2"][0]) == "right"


def test_console_clears_id_and_asks_before_enrolling_a_mismatch(page, server, collection, orl, astronaut):
    sign_in(page, server, collection, "enrol")
    open_view(page, "Enroll")
    for image in (orl["s1"][0], encode_image(astronaut)):
        upload_image(page, image)
        page.keyboard.insert_text("nina")
        page.keyboard.press("Enter")
        expect(page.get_by_text(re.compile("Enrolled as nina|does not match nina"))).to_be_visible()
        expect(page.get_by_label("Person's id")).to_have_value("nina" if isinstance(image, bytes) else "")
    expect(page.locator("dialog img")).to_be_visible()
    click_button(page, "Cancel")
    expect(page.get_by_text("Not enrolled")).to_be_visible()
    assert collection.get_json()["faces"] == 1
    click_button(page, "Enroll")
    click_button(page, "Enroll anyway")
    expect(page.get_by_text("Enrolled as nina")).to_be_visible()
    assert collection.get_json()["faces"] == 2


def test_console_renames_and_merges_people(page, server, collection, orl):
    enroll_people(collection, orl, 3).enroll(XSS_PERSON_ID, orl["s1"][0])
    sign_in(page, server, collection)
    open_view(page, "Duplicates")
    click_button(page, "Look for duplicates")
    click_button(page, "Keep s1")
    click_button(page, "Merge")
    expect(page.get_by_text("No pairs to review")).to_be_visible()

    open_view(page, "People")
    for person, new_id in [("s2", "e-2"), ("s3", "e-2")]:
        page.get_by_role("button", name=person).press("Enter")
        click_button(page, "Rename or merge")
        page.get_by_label("New id").fill(new_id)
        page.keyboard.press("Enter")
        if person == "s3":
            click_button(page, "Merge")
        expect(page.get_by_role("button", name=person)).to_have_count(0)
    assert {item["person"]: item["faces"] for item in collection.get_json("/people")["items"]} == {"e-2": 2, "s1": 2}


def test_people_view_paginates(page, server, collection):
    for number in range(45):
        server.http.post(f"{collection.path}/people", json={"person": f"e-{number:02}"})
    sign_in(page, server, collection, "enrol")
    open_view(page, "People")
    click_button(page, "Next")
    expect(page.locator(".people .id")).to_have_text(["e-42", "e-43", "e-44"])
    click_button(page, "Previous")
    expect(page.locator(".people .id")).to_have_count(42)


def test_console_limits_views_by_role_and_signs_out_when_key_is_revoked(page, server, collection, orl):
    page.get_by_label("API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text(re.compile("unknown or revoked"))
    sign_in(page, server, collection, "identify")
    page.reload()
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["Identify", "Live", "Compare", "Liveness"])
    expect(page.get_by_text("Drop a photo here")).to_be_visible()
    server.http.delete(collection.path).raise_for_status()  # This revokes the keys scoped to it.
    upload_image(page, orl["s1"][0])
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0


def test_static_files_are_public_with_strict_content_security_policy(server):
    with httpx.Client(base_url=server.url, trust_env=False) as http:
        policy = http.get("/").headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        assert "javascript" in http.get("/console/main.js").headers["content-type"]
        assert http.get("/console/__init__.py").status_code == 404


def test_console_creates_webhook_and_shows_new_events(page, server, collection, orl):
    sign_in(page, server, collection)
    open_view(page, "Webhooks")
    with WebhookReceiver() as receiver:
        click_button(page, "New webhook")
        page.get_by_label("URL").fill(receiver.url)
        page.get_by_label("Face enrolled").uncheck()
        click_button(page, "Create")
        secret = page.get_by_label("Signing secret").input_value()
        click_button(page, "Close")

        open_view(page, "Settings")
        page.get_by_label("Record searches").check()
        page.get_by_label("Store an image").check()
        click_button(page, "Save")
        expect(page.get_by_text("Saved.")).to_be_visible()
        open_view(page, "Events")
        expect(page.get_by_text("Searches are recorded")).to_be_visible()
        collection.enroll(XSS_PERSON_ID, orl["s1"][0])
        collection.identify(orl["s1"][0])
        expect(page.locator("td .id")).to_have_text([XSS_PERSON_ID] * 2)
        expect(page.locator("td img")).to_have_count(1)
        page.get_by_label("Type").select_option("face.matched")
        expect(page.locator("tbody tr")).to_have_count(1)

        open_view(page, "Webhooks")
        expect(page.get_by_text("Delivered")).to_be_visible()
    [request] = receiver.requests
    assert Webhook(secret).verify(request.body, request.headers)["type"] == "face.matched"
    page.get_by_role("button", name="Delete webhook").click()
    click_button(page, "Delete")
    expect(page.get_by_text("No webhooks yet")).to_be_visible()


def test_live_view_names_the_face_in_the_camera(page, server, collection, astronaut):
    collection.enroll(XSS_PERSON_ID, encode_image(astronaut))
    sign_in(page, server, collection, "identify")
    open_view(page, "Live")
    click_button(page, "Start")
    expect(page.locator(".box.matched")).to_have_text(XSS_PERSON_ID)
    expect(page.get_by_label("Visits").get_by_role("listitem")).to_contain_text([XSS_PERSON_ID])
    click_button(page, "Stop")
    expect(page.locator("video")).to_have_count(0)


def test_stream_is_added_watched_edited_and_deleted(page, server, collection, orl):
    sign_in(page, server, enroll_people(collection, orl, 3))
    jpeg = create_group_photo([orl["s2"][1], orl["s30"][0]])
    with serve_mjpeg(lambda: jpeg) as url:
        open_view(page, "Streams")
        click_button(page, "New stream")
        page.get_by_label("Name").fill("door")
        page.get_by_label("URL").fill(url.replace("//", "//admin:hunter2@"))
        click_button(page, "Create")
        expect(page.get_by_role("row").last).to_contain_text(re.compile(r"admin:\*\*\*@.*Running"))
        open_view(page, "Live")
        page.get_by_label("Source").select_option("door")
        click_button(page, "Start")
        expect(page.locator(".box.matched")).to_have_text("s2")
        expect(page.locator(".box.unmatched")).to_have_text("Unknown")
    expect(page.get_by_role("alert")).to_contain_text("The camera closed the stream")
    open_view(page, "Streams")
    click_button(page, "Edit door")
    page.get_by_label("Enabled").uncheck()
    click_button(page, "Save")
    expect(page.get_by_role("row").last).to_contain_text("Disabled")
    click_button(page, "Delete door")
    click_button(page, "Delete")
    expect(page.get_by_role("heading", name="No streams yet")).to_be_visible()


def test_console_compares_a_selfie_with_a_card(page, server, collection, orl):
    def choose_photo(label, data):
        file_input = page.get_by_role("region", name=label).locator("input[type=file]")
        file_input.set_input_files({"name": "photo.jpg", "mimeType": "image/jpeg", "buffer": data})

    sign_in(page, server, collection, "identify")
    open_view(page, "Compare")
    choose_photo("ID card or photo", card := create_card(Image.open(orl["s5"][0]), 2.2))
    for selfie, expected_text in (
        (create_group_photo([orl["s9"][0]]), "Different people"),
        (card, "Both sides show the same picture"),
        (encode_image(Image.new("L", (99, 99))), "Selfie: No face was found"),
        (create_group_photo([orl["s5"][4]]), "Same person"),
    ):
        choose_photo("Selfie", selfie)
        expect(page.get_by_text(expected_text)).to_be_visible()
    expect(page.locator(".box.matched")).to_have_count(2)


# Replaces the camera with a canvas, on which a head turns as the prompt says. `frames` run from right to left.
FOLLOW_PROMPTS_SCRIPT = """async (frames) => {
  const decodeFrame = (text) => createImageBitmap(new Blob([Uint8Array.from(atob(text), (char) => char.charCodeAt())]));
  const bitmaps = await Promise.all(frames.map(decodeFrame));
  const canvas = Object.assign(document.createElement("canvas"), { width: 320, height: 320 });
  const center = (bitmaps.length - 1) / 2;
  let index = center;
  setInterval(() => {
    const prompt = document.querySelector(".prompt").textContent;
    index += Math.sign((prompt.includes("left") ? 2 * center : prompt.includes("right") ? 0 : center) - index);
    canvas.getContext("2d").drawImage(bitmaps[index], 0, 0);
  }, 150);
  navigator.mediaDevices.getUserMedia = async () => canvas.captureStream();
}"""


def test_console_guides_a_challenge(page, server, collection, orl):
    collection.enroll("s5", orl["s5"][0])
    left, right = (record_turns(orl["s5"][4], [step])[:4] for step in ("left", "right"))
    sign_in(page, server, collection, "identify")
    open_view(page, "Liveness")
    frames = [base64.b64encode(encode_image(frame)).decode() for frame in right[:0:-1] + left]
    page.evaluate(FOLLOW_PROMPTS_SCRIPT, frames)
    click_button(page, "Start")
    expect(page.get_by_text("Turn your head left").or_(page.get_by_text("Turn your head right"))).to_be_visible()
    expect(page.locator("article .tag")).to_have_text("Live")
    expect(page.locator("article h2")).to_have_text("s5")


def test_console_exports_person_and_shows_encryption_status(page, server, collection, orl):
    collection.enroll("visitor", orl["s1"][0], expires_at="2099-06-15T12:00:00Z")
    sign_in(page, server, collection)
    expect(page.get_by_text("Encryption at rest is off")).to_be_visible()
    open_view(page, "People")
    page.get_by_text("visitor").click()
    expect(page.get_by_text(re.compile("Expires .*2099"))).to_be_visible()
    with page.expect_download() as download:
        click_button(page, "Export data")
    assert download.value.suggested_filename == "visitor.zip"
    with zipfile.ZipFile(download.value.path()) as archive:
        assert "faces/1.jpg" in archive.namelist()
