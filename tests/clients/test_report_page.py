"""The HTML report in Chromium, which must be on the PATH with its driver."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.support.select import Select

from armproxy.testing import GROUP
from tests.reports.logs import line

WRITES = 5000
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-sync "
    "--disable-background-networking --disable-component-update --window-size=900,900"
)


def path_of(number):
    return f"{GROUP}/providers/Microsoft.Network/virtualNetworks/hub/subnets/s-{number // 2}"


def log():
    yield line("decision", 10, path=path_of(10), rule="storage-sync")
    for number in range(WRITES):
        fields = (
            {"status": 400, "error": {"code": "Invalid", "message": f"See {GROUP} now."}}
            if number == 7
            else {}
        )
        fields |= {"queued_ms": 50} if number in (20, 21) else {}
        method = "PATCH" if number % 2 else "PUT"
        yield line("request", number, method=method, path=path_of(number), **fields)
    for number in range(0, WRITES, 2):
        yield line("address", path=path_of(number), address=f'azurerm_subnet.all["s{number // 2}"]')
    yield line("stop", exit_code=0)


@pytest.fixture
def page(clients, monkeypatch):
    (clients.path / "armproxy-audit.jsonl").write_bytes(b"".join(log()))
    clients.armproxy("report", "-o", "Report.HTML")
    monkeypatch.setenv("SE_OFFLINE", "true")
    monkeypatch.setenv("SE_AVOID_STATS", "true")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in [*FLAGS.split(), *["--no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(flag)
    with webdriver.Chrome(
        options, webdriver.ChromeService(shutil.which("chromedriver"))
    ) as browser:
        browser.get((clients.path / "Report.HTML").as_uri())
        yield browser


def shown(page):
    """The text of each row that is not hidden, by group."""
    return page.execute_script(
        """return [...document.querySelectorAll(".group")].filter((g) => g.checkVisibility())
        .map((g) => [...g.children].filter((r) => r.checkVisibility()).map((r) => r.textContent))"""
    )


def test_the_timeline_has_the_whole_run_by_address_and_can_be_filtered(page):
    assert [len(group) for group in shown(page)] == [2] * (WRITES // 2)
    text, kind = (page.find_element("name", name) for name in ("text", "kind"))

    text.send_keys('ALL["s2499"] patch')
    [[row]] = shown(page)
    assert row.startswith('PATCH azurerm_subnet.all["s2499"]')
    assert page.find_element("name", "count").text == "1 shown"

    text.clear()
    for choice, mark, rows in (
        ("Did not succeed", "failed", 1),
        ("Repaired", "storage-sync: rewrite", 1),
        ("Waited", "waited 50 ms", 2),
    ):
        Select(kind).select_by_visible_text(choice)
        [group] = shown(page)
        assert [mark in row for row in group] == [True] * rows
    assert page.get_log("browser") == []


@pytest.mark.parametrize("width", [390, 1280])
def test_nothing_scrolls_sideways(page, width):
    size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    scrolling = """return [...document.querySelectorAll("html, body *")]
        .filter((one) => one.scrollWidth > one.clientWidth + 1 && one.clientWidth)
        .filter((one) => !one.parentElement || getComputedStyle(one).overflowX == "auto")
        .map((one) => one.tagName)"""
    assert page.execute_script("return innerWidth") == width
    assert page.execute_script(scrolling) == []


def test_a_run_that_succeeded_has_nothing_red(page):
    colours = """return [...document.querySelectorAll(".verdict, .failed .running")]
        .map((one) => getComputedStyle(one).getPropertyValue("--tone"))"""
    red = page.execute_script(
        "return getComputedStyle(document.documentElement).getPropertyValue('--failed')"
    )
    assert len(page.execute_script(colours)) == 2
    assert red not in page.execute_script(colours)
