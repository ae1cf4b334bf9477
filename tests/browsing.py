"""Fixtures for tests in real Chromium."""

import shutil
from pathlib import Path

import pytest

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[*QUIET, "--disable-gpu", "--no-first-run"])


@pytest.fixture
def open_page(browser):
    """Opens a file or address, in a fresh profile or `beside` a page. Any console message or error fails the test."""
    complaints, contexts = [], []

    def open_page(place, *, beside=None, first_script=None, **options):
        if not beside:
            contexts.append(browser.new_context(**options))
        page = (beside.context if beside else contexts[-1]).new_page()
        for event in ("console", "pageerror"):  # Chromium reports a failed request on the console
            page.on(event, lambda what: complaints.append(str(what)))
        if first_script:
            page.add_init_script(first_script)
        page.goto(place.absolute().as_uri() if isinstance(place, Path) else place)
        return page

    yield open_page
    found = complaints.copy()
    for context in contexts:
        context.close()
    assert found == []
