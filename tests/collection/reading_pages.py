"""What the tests of the audit, review and saliency pages share."""

import shutil
import tempfile
from datetime import date
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

PHONE = {"width": 390, "height": 800}
LONG_NAME = "Dürer_" + "x" * 150


def alone(page):
    """A copy under another name in an empty folder, as if it had been emailed."""
    return Path(shutil.copy(page, Path(tempfile.mkdtemp(dir="."), "attachment (1).html")))


def check_for_every_reader(page):
    """Dated, accessible on a light desktop and a dark phone, and no wider than either."""
    expect(page.locator("time")).to_have_attribute("datetime", date.today().isoformat())
    for scheme, size in [("light", {"width": 1280, "height": 800}), ("dark", PHONE)]:
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size(size)
        assert page.evaluate("document.documentElement.scrollWidth") <= size["width"]
        report = Axe().run(page)
        assert report.violations_count == 0, report.generate_report()


def enlarged_shape(page, name):
    """Click the picture with this name, and give its width over its height."""
    button, large = page.get_by_role("button", name=name).first, page.locator("#enlarged img")
    button.click()
    assert large.bounding_box()["width"] > button.bounding_box()["width"]
    shape = large.evaluate("async image => (await image.decode(), image.naturalWidth / image.naturalHeight)")
    page.keyboard.press("Escape")
    expect(large).to_be_hidden()
    return shape


def download_decisions(page, path="decisions.csv"):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download decisions").click()
    download.value.save_as(path)
    return Path(path)
