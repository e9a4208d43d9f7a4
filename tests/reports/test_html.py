"""The pages in a real Chromium."""

import importlib.util
import shutil

import pytest

import circle_tools as ct
from tests.support import missing, saved

HOSTILE = "</script><b>\"'&lt;<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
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
def long_model(tmp_path):
    g = ct.GraphBuilder(HOSTILE)
    x = g.input(HOSTILE, (1, 16), "int8", scale=0.25)
    for _ in range(250):
        x = g.add(x, g.mul(x, [0.25], scale=0.25))
    g.output(x)
    return saved(g.build(), tmp_path / "<i>long.circle")


def opened(browser, path):
    page, requests = browser.new_page(viewport={"width": 1400, "height": 800}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert requests == [path.as_uri()]
    assert page.locator("b, i, img, script").count() == 0
    return page


def shown(page):
    return page.locator("#details section:visible").inner_text()


def test_model_page(cli, browser, long_model, tmp_path):
    assert cli("inspect", long_model, "--html", tmp_path / "model.html")[0] == 0
    page = opened(browser, tmp_path / "model.html")
    assert page.locator("#graph a").count() == 500 and shown(page) == "Click an operator."
    page.click("#graph a[href='#op-0-0']")
    assert HOSTILE in shown(page)
    last = page.locator("#graph a").last
    last.click()
    assert shown(page).startswith("499 ADD")
    assert (
        0 < last.bounding_box()["y"] < 800
        and 0 < page.locator("#op-0-499").bounding_box()["y"] < 400
    )


def test_comparison_page(cli, browser, long_model, tmp_path):
    cli("run", long_model, "--random", "--dump", tmp_path / "dump")
    model = ct.load(long_model)
    path = tmp_path / f"dump/{model.main.tensors.index(model.main.operators[300].outputs[0])}.npy"
    path.write_bytes(path.read_bytes()[:-1] + bytes([path.read_bytes()[-1] ^ 2]))
    assert (
        cli("compare", long_model, "--against", tmp_path / "dump", "--html", tmp_path / "c.html")[0]
        == 1
    )
    page = opened(browser, tmp_path / "c.html")
    assert "First difference: operator 300 (MUL)" in page.inner_text("header")
    assert shown(page).startswith("300 MUL") and "1 of 16 values" in shown(page)
    assert page.locator("#layers tbody tr").count() == 500
    page.click("#layers a[href='#op-0-0']")
    assert HOSTILE in shown(page) and page.locator("#op-0-0 svg.histogram:visible").count() == 2
