"""The page of runs that are hostile, empty, unfinished, cross-validated or old, in Chromium."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from benchmarks.synthetic_run import add_pictures, write_run
from search.report.page import write_report
from search.results.folder import load_run
from search.results.naming import score_text
from spaces.candidate import Architecture
from tests import tiny
from tests.search.driver.in_process import Search
from tests.search.report.pages import chart
from tests.search.results.runs import edit, ids, printed, run_of, segfront, write_latency
from trainables.training.rung import train_rung

MARKUP = "<img src=x onerror=alert(1)>"
BREAKOUT = f"</script><b>{MARKUP}"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Markup in every text that a user controls, a CPR of 0 and a huge first loss."""
    folder = write_run(tmp_path_factory.mktemp("odd") / MARKUP, pairs=25)
    texts = {"backbone": BREAKOUT, "error": BREAKOUT, "val_cpr": 0.0}
    edit(folder, "trials", lambda rows: [row | texts for row in rows])
    add_pictures(folder, 32, Architecture("exg", resolution=32))
    edit(folder, "split", lambda rows: [rows[0], rows[1] | {"stratum": MARKUP}, *rows[2:]])
    edit(
        folder,
        "epochs",
        lambda rows: [r | {"val_loss": 90} if r["epoch"] == 1 else r for r in rows],
    )
    segfront("report", folder)
    return load_run(folder)


@pytest.fixture(scope="module")
def page(browser, run):
    with browser.opened(run.path) as page:
        yield page


def listed(page):
    return [int(text[1:]) for text in page.locator("#trial-table a:text('#')").all_text_contents()]


def y_range(page, name):
    return chart(page, name).evaluate("own => own.layout.yaxis.range")


def test_markup_stays_text(page):
    for place in ("h1", "#pick", "#model", "#compare-one", "#strata", "#failures", "#paper"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    chart(page, "front-plot").locator(".trace").last.locator(".point").first.hover(force=True)
    expect(page.locator("#front-plot .hovertext")).to_contain_text(BREAKOUT)
    expect(page.locator("img:not([src^='data:'])")).to_have_count(0)


@pytest.mark.parametrize(
    ("words", "condition"),
    [
        ("stopped", "status = 'stopped'"),
        ("unet stopped", "head LIKE 'unet%' AND status = 'stopped'"),
        ("FPN 512", "head = 'fpn' AND resolution = 512"),
        ("#14", "trial_id = 14"),
    ],
)
def test_the_filter_looks_among_all_trials(page, run, words, condition):
    page.get_by_label("Filter trials").fill(words)
    wanted = ids(run.query(f"FROM trials WHERE {condition} ORDER BY trial_id"))
    assert sorted(listed(page)) == wanted != []
    page.get_by_label("Filter trials").fill("")


def test_the_table_sorts_both_ways_and_scrolls_to_its_last_row(page, run):
    wanted = ids(run.query("FROM trials WHERE val_iou IS NOT NULL ORDER BY val_iou DESC"))
    page.get_by_role("button", name="All", exact=True).click()
    page.locator("#trial-table").get_by_role("button", name="IoU", exact=True).click()
    assert listed(page)[:20] == wanted[:20] and wanted[-1] not in listed(page)
    page.locator("#trial-box").evaluate("own => own.scrollTop = 1e6")
    expect(page.locator(f"#trial-table [data-model='{wanted[-1]}']")).to_be_visible()
    page.locator("#trial-table [aria-sort] button").click()
    assert listed(page)[:20] == wanted[::-1][:20]


def test_axes_are_not_stretched_by_a_first_loss_or_centred_on_a_score_of_zero(page):
    assert y_range(page, "loss-plot")[1] < 2
    expect(page.locator("#loss-plot")).to_contain_text("1 off the chart, up to 90")
    page.select_option("#front-metric", "cpr")
    page.uncheck("#front-baselines")
    assert y_range(page, "front-plot") == pytest.approx([0, 1], abs=0.05)


def test_strata_switch_between_metrics(page):
    page.locator("#strata").get_by_role("button", name="CPR").click()
    assert [table.is_visible() for table in page.locator(".stratum").all()] == [False, False, True]


@pytest.mark.slow
def test_a_large_run_thins_its_grey_dots_but_keeps_the_whole_front(browser, tmp_path):
    run = load_run(write_run(tmp_path, trials=800, pairs=5))
    write_report(run, pictures=False)
    with browser.opened(tmp_path) as page:
        traces = chart(page, "front-plot").evaluate("own => own.data.map(t => t.customdata)")
        assert sorted(traces[-1]) == sorted(ids(run.pareto))
        assert 200 < len(traces[0] + traces[1]) <= 400
        expect(page.locator("#front-notes")).to_contain_text("one stands for several")


def test_a_devices_figures_choose_on_the_page_and_in_its_command(browser, tmp_path):
    run = run_of(
        tmp_path / "run", {}, {"gflops": 2.0, "val_iou": 0.6}, {"gflops": 4.0, "val_iou": 0.7}
    )
    timed = write_latency(run, tmp_path, {0: (5, 50), 1: (40, 60), 2: (20, 90)})
    segfront("report", run.path, "--latency", timed, "--no-pictures")
    with browser.opened(run.path) as page:
        expect(page.locator("#budget")).to_contain_text("4 threads of Jetson Orin")
        for field, limit, trial in (("latency_ms", 45, 2), ("peak_memory_mb", 60, 1)):
            page.locator(f"#budget [name={field}]").fill(str(limit))
            expect(page.locator("#model h3")).to_contain_text(f"#{trial} ")
            command = page.locator("#budget-command code").text_content().split()
            assert printed(*command[1:])["trial_id"] == trial


@pytest.mark.parametrize(
    "trials",
    [[], [{"status": "running"}, {"status": "failed", "params": None}, {"status": "stopped"}]],
)
def test_a_run_without_a_completed_trial_says_so(browser, tmp_path, trials):
    write_report(run_of(tmp_path, *trials))
    assert not (tmp_path / "front.png").exists()
    with browser.opened(tmp_path) as page:
        expect(page.locator("#summary")).to_contain_text("No trial has completed")
        assert ("had not finished" in page.locator("#summary").text_content()) == bool(trials)
        expect(page.locator("#trial-count")).to_have_text(f"{len(trials)} of {len(trials)} trials")


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_under_folds_baselines_and_models_are_scored_on_the_same_photos(browser, trees, tmp_path):
    run = Search(tmp_path, trees, {"head": "exg"}, trials=1, folds=3).go(train_rung)
    segfront("report", run.path)
    counts = "SELECT split, count(*) AS photos FROM {} GROUP BY ALL ORDER BY ALL"
    theirs = run.query(counts.format("baselines WHERE baseline = 'Ridge filter'"))
    assert theirs.to_pylist() == run.query(counts.format("images")).to_pylist()
    with browser.opened(run.path) as page:
        expect(page.locator(".lead")).to_contain_text("16 took turns")
        expect(page.locator("#masks")).to_contain_text("Test photo")
        expect(page.locator("#paper")).to_contain_text("deviation over folds")
        expect(page.locator("#differences")).to_contain_text("of 16 photos")


def test_an_unfinished_run_of_the_first_release_gets_the_whole_page(browser, tmp_path):
    kept = shutil.copytree(tiny.RUNS / "format-1", tmp_path / "kept")

    def moved(row):
        paths = {key: Path(row[key]) for key in ("image", "mask") if key in row}
        return row | {k: str(kept.joinpath("data", *own.parts[-2:])) for k, own in paths.items()}

    for table in ("split", "images"):
        edit(kept / "run", table, lambda rows: list(map(moved, rows)))
    segfront("report", kept / "run")
    score = score_text(load_run(kept / "run").pick().row["val_iou"])
    with browser.opened(kept / "run") as page:
        for text in ("had not finished", "Ridge filter", score, "in PyTorch", "have no margins"):
            expect(page.locator("#summary")).to_contain_text(text)
        expect(page.locator(".panes .predicted:visible")).to_have_count(2)
        page.select_option("#story-trial", "1")
        expect(page.locator("#story-text")).to_contain_text("still running")
