"""The report in headless Chromium, with markup in every text that a user controls."""

import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.synthetic_run import add_pictures, write_run
from search.report.page import write_report
from search.results.folder import load_run
from spaces.candidate import Architecture
from tests.search.results.runs import edit, ids, run_of

MARKUP = "<img src=x onerror=alert(1)>"
BREAKOUT = f"</script><b>{MARKUP}"
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = write_run(tmp_path_factory.mktemp("browser") / MARKUP, pairs=25)
    add_pictures(folder, 32, Architecture("exg", resolution=32))
    old = Path(load_run(folder).split["image"][1].as_py())
    new = old.rename(old.with_name(f"{MARKUP}.jpg"))

    def renamed(rows):
        return [
            row | {"image": str(new), "iou": 0.0} if row["image"] == str(old) else row
            for row in rows
        ]

    edit(folder, "images", renamed)
    edit(folder, "split", lambda rows: [rows[1] | {"stratum": MARKUP}, *rows[2:]])
    edit(folder, "split", renamed)
    texts = {"backbone": BREAKOUT, "error": BREAKOUT}
    edit(folder, "trials", lambda rows: [row | texts for row in rows])
    write_report(load_run(folder))
    return load_run(folder)


def opened(browser, run):
    """Yields the page, then fails if it logged, alerted or fetched anything."""
    page = browser.new_page(viewport={"width": 1300, "height": 900})
    address, events = (run.path / "report.html").as_uri(), []
    for kind in ("console", "pageerror", "dialog"):
        page.on(kind, lambda event: events.append(event))
    page.on("request", lambda request: request.is_navigation_request() or events.append(request))
    page.goto(address)
    yield page
    page.close()
    assert [event for event in events if not getattr(event, "url", "").startswith("data:")] == []


@pytest.fixture(scope="module")
def page(browser, run):
    yield from opened(browser, run)


def trial_ids(page):
    return list(map(int, page.locator("#trial-table td:first-child").all_text_contents()))


def test_sections_come_in_order_and_every_chart_is_drawn(page):
    assert page.locator("section").evaluate_all("all => all.map(section => section.id)") == [
        *("recommended", "front", "trials", "photos", "strata", "choices"),
        *("curves", "progress", "failures", "settings"),
    ]
    expect(page.locator(".chart:has(.scatterlayer .trace)")).to_have_count(6)


def test_table_sorts_both_ways_and_filters(page, run):
    assert trial_ids(page) == ids(run.pareto)
    heading = page.locator("#trial-table").get_by_role("button").filter(has_text="IoU").first
    heading.click()
    assert trial_ids(page) == ids(run.pareto.sort_by([("val_iou", "descending")]))
    heading.click()
    assert trial_ids(page) == ids(run.pareto.sort_by("val_iou"))
    page.get_by_role("button", name="All", exact=True).click()
    page.get_by_role("button", name="Show more").click()
    assert trial_ids(page) == ids(run.trials.sort_by("val_iou"))
    page.get_by_label("Filter trials").fill("FPN stopped")
    wanted = run.query("FROM trials WHERE head = 'fpn' AND status = 'stopped' ORDER BY val_iou")
    assert trial_ids(page) == ids(wanted) != []


def test_hover_on_a_front_point_shows_its_details_as_text(page, run):
    row = run.pareto.to_pylist()[0]
    plot = page.locator("#front .plot").first
    plot.locator(".trace:has(.errorbar) .point").first.hover(force=True)
    tip = plot.locator(".hovertext")
    expect(tip).to_contain_text(f"#{row['trial_id']} ")
    expect(tip).to_contain_text(f"IoU {row['val_iou']:.3f} ±")
    expect(tip).to_contain_text(BREAKOUT)


def test_markup_in_names_stays_text(page):
    for place in ("h1", "#recommended", "#photos", "#strata", "#failures"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    expect(page.locator("img:not([src^='data:'])")).to_have_count(0)


def test_photo_enlarges_with_its_overlay(page):
    page.locator(".gallery tr:last-child .shot").last.click()
    expect(page.locator("#zoom img")).to_be_visible()
    expect(page.locator("#zoom")).to_contain_text(f"{MARKUP}.jpg")
    assert "data:image/jpeg" in page.locator("#zoom .shot").evaluate(
        "shot => getComputedStyle(shot).backgroundImage"
    )
    page.keyboard.press("Escape")


def test_strata_switch_between_metrics(page):
    page.locator("#strata").get_by_role("button", name="CPR").click()
    assert [table.is_visible() for table in page.locator(".stratum").all()] == [False, False, True]


def test_page_fits_a_phone(page):
    page.set_viewport_size({"width": 375, "height": 800})
    expect(page.locator("html")).to_have_js_property("scrollWidth", 375)
    page.set_viewport_size({"width": 1300, "height": 900})


def test_report_of_a_run_without_trials_opens_cleanly(browser, tmp_path):
    run = run_of(tmp_path)
    write_report(run)
    for page in opened(browser, run):
        expect(page.locator("#trial-count")).to_have_text("Showing 0 of 0.")
