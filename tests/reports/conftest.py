import importlib.util
import shutil

import pytest

from tests.support import missing


@pytest.fixture(scope="package")
def browser():
    program = shutil.which("chromium")
    if not (program and importlib.util.find_spec("playwright")):
        missing("chromium or playwright is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=["--disable-background-networking"]
        )


@pytest.fixture
def opened(browser):
    """Opens a file, which must ask for nothing else, run no name as markup and report no error."""
    pages, faults = [], []

    def open_page(path, width=1366, **options):
        page, requests = browser.new_page(viewport={"width": width, "height": 768}, **options), []
        pages.append(page)
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.goto(path.as_uri())
        assert requests == [path.as_uri()]
        assert page.locator("b, i, img").count() == 0 and page.locator("script").count() == 1
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults
