"""The console's main flows in Firefox, through WebDriver."""

import os
import shutil
import socket

import pytest
from PIL import Image
from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver import Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from tests.support.images import write_zip
from tests.support.servers import ADMIN_KEY

OFFLINE_PREFERENCES = {
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "browser.region.update.enabled": False,
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.trr.mode": 5,  # No DNS over HTTPS.
    # Any other request goes to a proxy on loopback, which refuses it. Loopback itself is never proxied.
    "network.proxy.type": 1,
    "network.proxy.socks": "127.0.0.1",
    "network.proxy.socks5_remote_dns": True,
    "network.proxy.failover_direct": False,
    "network.proxy.allow_bypass": False,
}


@pytest.fixture
def firefox(monkeypatch):
    browser_path, driver_path = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    if not (browser_path and driver_path):
        assert not os.environ.get("REQUIRE_FIREFOX"), "REQUIRE_FIREFOX is set, but Firefox or geckodriver is missing."
        pytest.skip("no firefox-esr and geckodriver on PATH")
    for name, value in {"SE_OFFLINE": "true", "SE_AVOID_STATS": "true", "no_proxy": "*"}.items():
        monkeypatch.setenv(name, value)
    options = webdriver.FirefoxOptions()
    options.binary_location = browser_path
    options.add_argument("--headless")
    with socket.socket() as closed_proxy:
        closed_proxy.bind(("127.0.0.1", 0))  # Bound and not listening, so it refuses connections.
        for name, value in {**OFFLINE_PREFERENCES, "network.proxy.socks_port": closed_proxy.getsockname()[1]}.items():
            options.set_preference(name, value)
        with webdriver.Firefox(options, webdriver.FirefoxService(driver_path)) as driver:
            yield driver


def test_main_flows_in_firefox(firefox, server, collection, orl, tmp_path):
    wait = WebDriverWait(firefox, 60, 0.1, [StaleElementReferenceException])

    def find_element(xpath):
        return wait.until(lambda _: firefox.find_elements(By.XPATH, xpath))[-1]

    def wait_for_text(text):
        wait.until(lambda _: text in firefox.find_element(By.TAG_NAME, "body").text, f"The page lacks {text!r}.")

    def click_button(label):
        find_element(f"//button[.='{label}']").click()

    def open_view(view):
        find_element(f"//nav/a[.='{view}']").click()
        find_element(f"//h1[.='{view}']")

    firefox.get(server.url)
    find_element("//input").send_keys(ADMIN_KEY, Keys.ENTER)
    find_element(f"//option[.='{collection.name}']").click()

    Image.open(orl["s1"][0]).save(photo_path := tmp_path / "photo.png")
    open_view("Enroll")
    find_element("//input[@type='file']").send_keys(str(photo_path))
    find_element("//input[@list]").send_keys("Jörg")
    click_button("Enroll")
    wait_for_text("Enrolled as Jörg")

    open_view("Identify")
    find_element("//input[@type='file']").send_keys(str(photo_path))
    assert find_element("//div[@class='box matched']").text == "Jörg"

    click_button("Jörg")
    click_button("Erase")
    click_button("Erase person")
    wait_for_text("Unknown")

    open_view("Import")
    roster = "person,team,image\ne-2,Stores,a.pgm\ne-3,IT,b.pgm\n"
    archive_path = write_zip(tmp_path / "staff.zip", {"r.csv": roster, "a.pgm": orl["s2"][0], "b.pgm": orl["s3"][0]})
    find_element("//input[@accept='.zip']").send_keys(str(archive_path))
    click_button(f"Import into {collection.name}")
    wait_for_text("2 enrolled")
    metadata_by_id = {item["person"]: item["metadata"] for item in collection.get_json("/people")["items"]}
    assert metadata_by_id == {"e-2": {"team": "Stores"}, "e-3": {"team": "IT"}}
