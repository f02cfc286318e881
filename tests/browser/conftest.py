import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    errors = []
    with browser.new_page() as page:
        page.set_default_timeout(90_000)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: print(message.text))  # shown if the test fails
        yield page
    assert not errors
