"""A model's page in a real Chromium."""

import numpy as np
import pytest

import circle_tools as ct
from circle_tools.reports.html import model_page
from tests.reports.looking import (
    HOSTILE,
    assert_legible,
    assert_marked,
    listed,
    press,
    shown,
    tab_to,
    title,
)
from tests.runtimes.memory_models import branches

COSTLIEST, PEAK = "41 FULLY_CONNECTED", "83 RELU"


def written(model, path):
    path.write_text(model_page(model), encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """The costliest layer has 64 * 32 MACs, and the peak is two tensors of 1,000 floats."""
    g = ct.GraphBuilder(HOSTILE)

    def filler(x):
        for _ in range(40):
            x = g.tanh(x)
        return x

    x = filler(g.fully_connected(g.input(HOSTILE, (1, 15)), np.ones((64, 15))))
    x = filler(g.fully_connected(x, np.ones((32, 64)), name="Bottleneck"))
    g.output(filler(g.mean(g.relu(g.pad(x, [[0, 0], [0, 968]])), [1])))
    return written(g.build(), tmp_path_factory.mktemp("page") / "model.html")


@pytest.mark.parametrize("width", [400, 960, 1366])
def test_the_mouse_finds_the_costliest_layer_and_the_peak(opened, path, width):
    page = opened(path, width)
    assert HOSTILE in shown(page)
    assert_legible(page)
    page.get_by_role("button", name="MACs").click()
    assert listed(page)[:3] == [COSTLIEST, "0 FULLY_CONNECTED", "1 TANH"]
    page.locator("#layers tbody td").nth(1).click()
    assert title(page) == COSTLIEST and "2,048" in shown(page)
    page.click("#memory .peak")
    assert title(page) == PEAK and "8,000 bytes" in page.inner_text("#memory")
    assert page.locator("#details h2:visible").bounding_box()["y"] < 768
    if width > 400:
        assert_marked(page, "op-0-83")


def test_the_keyboard_finds_them_and_keeps_its_place(opened, path):
    page = opened(path)
    tab_to(page, COSTLIEST)
    press(page, "Enter")
    assert_marked(page, "op-0-41")
    press(page, "Tab", "Enter")
    assert title(page) == PEAK
    tab_to(page, "Live bytes")
    press(page, "Enter", "Tab", "Enter")
    assert listed(page)[0] == title(page) == PEAK
    press(page, "ArrowRight", "ArrowDown", "Tab", "Enter", "Enter", "Tab", "Enter")
    assert_marked(page, "op-0-86")
    press(page, "ArrowRight", "Tab", "Enter")  # The first link of the details is the producer.
    assert_marked(page, "op-0-85")
    page.go_back()
    page.wait_for_selector("#graph [aria-current][href='#op-0-86']")


def test_search_takes_names_of_operators_and_tensors(opened, path):
    page = opened(path)
    press(page, "/")
    page.keyboard.type("bottle")
    assert listed(page) == [COSTLIEST, "42 TANH"]
    press(page, "Enter", "Enter")
    assert_marked(page, "op-0-42")
    for words, found in ("<img src", ["0 FULLY_CONNECTED"]), ("pad 82", ["82 PAD"]), (".*", []):
        page.fill("#search", words)
        assert listed(page) == found
    page.fill("#search", "")
    assert len(listed(page)) == 125


def test_links_work_without_the_script(opened, path):
    page = opened(path, java_script_enabled=False)
    page.click("header a[href='#op-0-83']")
    assert title(page) == PEAK


def test_links_lead_to_subgraphs_and_back(opened, tmp_path):
    page = opened(written(branches(), tmp_path / "m.html"))
    for link, wanted in [
        ("to 0 RELU", "0 RELU"),
        ("to 2 ADD", "2 ADD"),
        ("from 1 IF", "1 IF"),
    ]:
        page.locator("#details div:visible", has_text=link).get_by_role("link").click()
        assert title(page) == wanted
    page.click("#details a[href='#graph-2']:visible")
    assert_marked(page, "graph-2")
    assert "called by\t3 IF in subgraph 0" in shown(page)


def test_operators_on_constants_are_folded(opened, tmp_path):
    g = ct.GraphBuilder()
    weights = [g.dequantize(g.constant(np.full((8, 8), n, np.float16))) for n in range(30)]
    x = g.input("x", (1, 8))
    for matrix in weights:
        x = g.fully_connected(x, matrix)
    g.output(x)
    page = opened(written(g.build(), tmp_path / "m.html"))
    assert page.locator("#graph svg").bounding_box()["width"] < 300
    assert page.locator("#layers tbody tr").first.inner_text().split()[:4] == [
        *("30", "FULLY_CONNECTED", "64", "128")
    ]
    page.click("#layers a[href='#op-0-59']")
    assert "float16[8, 8]" in shown(page)
    page.click("#details a[href='#op-0-29']:visible")
    assert title(page) == "29 DEQUANTIZE"
    assert_marked(page, "op-0-59")
