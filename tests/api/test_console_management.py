"""The console's people, duplicates, models, settings and keys: each dialog says what then happens."""

import httpx
import pytest
from playwright.sync_api import expect
from sqlalchemy import update

from mien.store.tables import jobs, people
from tests.support.console import (
    click_button,
    enter_view,
    expect_text,
    hold_requests,
    open_person,
    open_view,
    release_requests,
    sign_in,
    sign_in_unscoped,
)
from tests.support.images import enroll_people


@pytest.fixture
def duplicates(collection, orl):
    """A collection in which a search has found that `copy` is `s1`."""
    enroll_people(collection, orl, 3).enroll("s1", orl["s1"][0], metadata='{"team": "Sales", "site": "Oslo"}')
    collection.enroll("copy", orl["s1"][0], metadata='{"team": "Stores", "site": "Oslo"}')
    collection.run_job("duplicates")
    return collection


@pytest.fixture
def fitted_person(collection, orl):
    """Someone whom the collection's active model, 2, was fitted on."""
    enroll_people(collection, orl, 5).run_job("retrain", force=True)
    return next(person for person in orl if collection.get_json(f"/people/{person}/models")["items"])


def list_model_ids(collection):
    return [model["id"] for model in collection.http.get(f"{collection.admin_path}/models").json()["items"]]


def test_merge_is_refused_when_id_belongs_to_a_stranger(page, server, duplicates, orl):
    enter_view(page, server, duplicates, "Duplicates")
    server.http.patch(f"{duplicates.path}/people/copy", json={"person": "renamed"}).raise_for_status()
    duplicates.enroll("copy", orl["s9"][0])
    click_button(page, "Keep s1")
    click_button(page, "Merge")
    expect_text(page, "has been changed, renamed or erased")
    assert duplicates.get_match(orl["s9"][0]) == "copy"
    click_button(page, "Cancel")
    expect_text(page, "Keep renamed")


def test_merge_dialog_shows_conflicting_metadata(page, server, duplicates):
    enter_view(page, server, duplicates, "Duplicates")
    click_button(page, "Keep s1")
    expect(page.get_by_role("cell")).to_have_text(["team", "Stores", "Sales"])
    click_button(page, "Merge")
    expect_text(page, "No pairs to review")
    assert duplicates.get_json("/people/s1")["metadata"]["team"] == "Sales"
    assert page.evaluate("document.activeElement.closest('main') !== null")


def test_rejected_pairs_are_stored_and_counted(page, server, duplicates):
    enter_view(page, server, duplicates, "Duplicates")
    click_button(page, "Different people")
    expect_text(page, "1 matching pair is marked as different people")
    duplicates.run_job("duplicates")
    page.reload()
    expect_text(page, "1 matching pair is marked as different people")
    click_button(page, "Review again")
    click_button(page, "Remove marks")
    expect_text(page, "1 pair to review")


def test_pair_stays_when_one_of_its_faces_is_erased(page, server, duplicates, orl):
    duplicates.enroll("copy", orl["s1"][2], force=True)
    sign_in(page, server, duplicates)
    open_person(page, "copy")
    page.get_by_role("button", name="Erase face").first.click()
    click_button(page, "Erase face")
    expect(page.locator(".faces li")).to_have_count(1)
    click_button(page, "Close")
    open_view(page, "Duplicates")
    expect_text(page, "has since been erased")
    expect(page.locator(".pairs img")).to_have_count(2)


def test_switch_dialog_says_that_a_model_with_an_erased_person_is_deleted(page, server, collection, fitted_person):
    sign_in(page, server, collection)
    open_person(page, fitted_person)
    click_button(page, "Erase")
    expect_text(page, "Model 2 was fitted on what you erase, so it is refitted")
    click_button(page, "Erase person")
    open_view(page, "Model")
    click_button(page, "Roll back")
    expect_text(page, "Model 2 is then deleted")
    click_button(page, "Roll back")
    expect_text(page, "Model 1 is now active")
    assert list_model_ids(collection) == [1]


def test_erase_dialog_names_retained_models(page, server, collection, fitted_person):
    collection.run_job("models/1/activate")
    sign_in(page, server, collection, "enrol")
    open_person(page, fitted_person)
    page.get_by_role("button", name="Erase face").click()
    expect_text(page, "Model 2 was fitted on what you erase, so it is deleted")
    click_button(page, "Erase face")
    expect(page.locator(".faces li")).to_have_count(0)
    assert list_model_ids(collection) == [1]


@pytest.mark.usefixtures("fitted_person")
def test_caption_counts_people_whom_old_model_was_fitted_on(page, server, collection):
    collection.run_job("retrain", starter=True)  # Like `neural`, it fits nothing, and so is compared on everyone.
    enter_view(page, server, collection, "Model")
    expect_text(page, "Model 3 was not fitted on them. Model 2 was fitted on 3 of these people")


@pytest.mark.parametrize(("view", "action"), [("Model", "models/1/activate"), ("Duplicates", "duplicates")])
def test_failure_of_last_job_is_shown_on_return(page, server, collection, view, action):
    job = collection.run_job(action)
    with server.open_database() as database, database.begin_write() as connection:
        connection.execute(update(jobs).where(jobs.c.id == job["id"]).values(state="failed", error="The disk is full."))
    enter_view(page, server, collection, view)
    expect_text(page, "failed. The disk is full.")


def test_screen_follows_a_slow_erase_whose_dialogs_are_closed(page, server, collection, orl):
    sign_in(page, server, enroll_people(collection, orl, 2))
    open_person(page, "s1")
    click_button(page, "Erase")
    routes = hold_requests(page, "**/people/s1?version=*")
    click_button(page, "Erase person")
    expect(page.get_by_role("button", name="Cancel")).to_be_disabled()
    while page.locator("dialog").count():
        page.keyboard.press("Escape")  # A page can prevent only the first.
    release_requests(page, routes)
    expect(page.locator(".people .id")).to_have_text(["s2"])

    server.http.delete(f"{collection.path}/people/s2").raise_for_status()
    page.locator(".people button").click()
    expect_text(page, "No person in this collection has that id")
    assert page.get_by_text("Loading…").count() == 0
    click_button(page, "Close")
    expect_text(page, "Nobody is enrolled yet")


def test_metadata_is_patched_and_search_follows_a_rename(page, server, collection, orl):
    metadata = '{"name": "Nina", "team": "Stores", "desk": {"floor": 1, "row": 2}, "badge": 9007199254740993}'
    collection.enroll("nina", orl["s1"][0], metadata=metadata)
    enter_view(page, server, collection, "People")
    page.get_by_label("Search by id").fill("nin")
    page.locator(".people button").click()
    click_button(page, "Edit metadata")
    page.get_by_label("Value").nth(2).fill('{"floor": 3}')
    page.get_by_role("button", name="Remove").nth(1).click()
    click_button(page, "Add a key")
    page.keyboard.type("site")
    page.get_by_label("Value").last.fill("Oslo")
    click_button(page, "Save")
    expect(page.locator("dl.metadata")).to_contain_text("Oslo")
    expected = {"name": "Nina", "desk": {"floor": 3}, "badge": 9007199254740993, "site": "Oslo"}
    assert collection.get_json("/people/nina")["metadata"] == expected

    click_button(page, "Rename or merge")
    page.get_by_label("New id").fill("e-7")
    page.keyboard.press("Enter")
    expect(page.locator(".people .id")).to_have_text(["e-7"])


def test_settings_send_only_edits_and_confirm_retention(page, server, collection, orl):
    collection.enroll(old_id := f"old-{collection.name}", orl["s1"][0])
    collection.enroll("new", orl["s2"][0])
    with server.open_database() as database, database.begin_write() as connection:
        connection.execute(update(people).where(people.c.name == old_id).values(created_at=1e9))
    enter_view(page, server, collection, "Settings")
    server.http.patch(collection.path, json={"target_fmr": 0.02}).raise_for_status()
    page.get_by_label("Fixed identification threshold").fill("0.25")
    page.get_by_label("Public metadata keys").fill("name\n team \n")
    page.get_by_label("Days to keep people").fill("30")
    click_button(page, "Save")
    expect_text(page, "applies to 2 people")
    expect_text(page, "erases 1 person at once")
    click_button(page, "Cancel")
    assert collection.get_json()["retention_days"] is None
    click_button(page, "Save")
    click_button(page, "Set retention")
    expect_text(page, "Saved.")
    expected = {"threshold": 0.25, "public_metadata_keys": ["name", "team"], "retention_days": 30, "target_fmr": 0.02}
    assert collection.get_json().items() >= expected.items()

    page.reload()
    page.get_by_label("Liveness threshold").fill("0")
    click_button(page, "Save")
    expect_text(page, "Liveness threshold: ")
    page.get_by_label("Liveness threshold").fill("0.7")
    page.get_by_label("Fixed identification threshold").fill("")
    click_button(page, "Save")
    expect_text(page, "Saved.")
    assert collection.get_json()["calibration"]["method"] != "fixed"
    assert page.get_by_text("Delete collection").count() == page.get_by_role("link", name="Keys").count() == 0


def test_collection_and_key_are_created_and_removed(page, server, collection):
    def get_status():
        return httpx.get(f"{server.url}/v1/collections/{name}", headers=headers, trust_env=False).status_code

    sign_in_unscoped(page, collection)
    open_view(page, "Settings")
    click_button(page, "Create a collection")
    page.keyboard.type((name := f"{collection.name}-new") + "\n")
    expect_text(page, f"Of the collection {name}")

    open_view(page, "Keys")
    click_button(page, "New key")
    page.keyboard.type(f"door of {name}\n")
    headers = {"Authorization": f"Bearer {page.get_by_label('Secret').input_value()}"}
    click_button(page, "Close")
    row = page.get_by_role("row").filter(has_text=f"door of {name}")
    expect(row).to_contain_text(f"identify in {name}")
    assert get_status() == 200
    row.get_by_role("button").click()
    click_button(page, "Revoke")
    expect(row).to_contain_text("Revoked")
    assert get_status() == 401

    open_view(page, "Settings")
    click_button(page, "Delete collection")
    page.get_by_label("Type its name").fill(collection.name)
    click_button(page, "Delete")
    expect_text(page, f"Type {name} to delete it")
    page.get_by_label("Type its name").fill(name)
    click_button(page, "Delete")
    expect_text(page, "Of the collection default")
    assert server.http.get(f"/v1/collections/{name}").status_code == 404
