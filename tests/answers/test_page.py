import shutil

import pytest
from playwright.sync_api import sync_playwright

from ddp_repro.answers.page import render_page
from ddp_repro.catalogue.index import all_bugs

CHROME = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROME, reason="needs chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROME, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def show(browser, tmp_path):
    """Opens the report on some bugs. It may cause no error, and load nothing but itself."""
    page, file, events = browser.new_page(), tmp_path / "report.html", []
    page.on("pageerror", events.append)
    page.on("request", lambda request: events.append(request.url))

    def open_report(bugs):
        file.write_text(render_page(bugs), encoding="utf-8")
        page.goto(file.as_uri())
        return page

    yield open_report
    page.close()
    assert events == [file.as_uri()]


def visible_bugs(page):
    return set(page.locator("tbody tr:visible th a").all_inner_texts())


def test_filters_narrow_the_grid(show):
    page = show(all_bugs())
    assert len(visible_bugs(page)) == len(all_bugs())
    page.get_by_label("Shows on").select_option("lightning 2.3.0")
    assert visible_bugs(page) & {"cpu_tensor_sync_dist", "prepare_data_timeout"} == {"cpu_tensor_sync_dist"}
    page.get_by_label("Kind").select_option("hang")
    assert visible_bugs(page) & {"cpu_tensor_sync_dist", "stray_local_rank"} == {"stray_local_rank"}
    page.get_by_label("Search").fill("Stray LOCAL")
    assert visible_bugs(page) == {"stray_local_rank"}
    assert page.locator("output").inner_text() == f"1 of {len(all_bugs())} bugs"


def test_a_cell_leads_to_its_evidence_and_marks_a_stand_in(show):
    page = show(all_bugs())
    cell = page.locator("[data-bug=cpu_tensor_sync_dist] [title^='lightning 2.3.0'] a")
    assert cell.inner_text() == "◆"
    cell.click()
    assert "No backend type associated with device type cpu" in page.locator(":target").inner_text()
    dangling = "[...document.querySelectorAll('td a')].filter(a => !document.getElementById(a.hash.slice(1)))"
    assert page.evaluate(f"{dangling}.length") == 0


def test_results_differ_without_colour_and_a_records_text_stays_text(show, toy_bug):
    title = "<img src=x onerror=fail()>"
    first = toy_bug({"1.0": "absent", "1.5": "untestable", "2.0": "shows"}, name="a", title=title)
    page = show([first, toy_bug({"2.1": "shows"}, name="b")])
    assert page.locator("[data-bug=a] td[title]").all_inner_texts() == ["○", "?", "●", "·", "·"]
    assert title in page.locator("article#a h3").inner_text()
