"""The reader's decisions on a real run, in headless Chromium."""

import json
import re
import shlex
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect

from search.results.intervals import resampled_means, unit_scores
from search.results.naming import score_text
from tests.search.report.pages import DESKTOP, PHONE, SCRIPT, chart
from tests.search.results.runs import ids, printed, segfront

SCREENS = {
    f"{name}-{scheme}": (viewport, scheme)
    for name, viewport in (("desktop", DESKTOP), ("phone", PHONE))
    for scheme in ("light", "dark")
}


@pytest.fixture(scope="module", params=SCREENS)
def page(request, browser, trained):
    with browser.opened(trained.path, *SCREENS[request.param]) as page:
        yield page


def choose(page, trial):
    page.select_option("#compare-one", str(trial))


def test_it_opens_on_the_pick_beside_the_baselines_and_fits_the_screen(page, trained):
    pick = trained.pick()
    assert "my trees" in page.title()
    expect(page.locator("#pick")).to_contain_text(pick.reason)
    expect(page.locator("#model h3")).to_contain_text(f"#{pick.trial_id} ")
    for row in (pick.row, *trained.baseline_rows()):
        line = page.locator(f"#baselines tr:has([data-model='{row['trial_id']}'])")
        expect(line).to_contain_text(score_text(row["val_iou"]))
    front = chart(page, "front-plot").locator("..")
    for row in trained.baseline_rows():
        expect(front).to_contain_text(f"{row['baseline']} {score_text(row['val_iou'])}")
    expect(page.locator("#glossary")).to_contain_text("Overlap with the true mask")
    for name in ("front", "score", "loss", "best", "volume"):
        expect(chart(page, f"{name}-plot").locator(".scatterlayer .trace").first).to_be_attached()
    expect(page.locator("html")).to_have_js_property("scrollWidth", page.viewport_size["width"])


def test_charts_and_text_follow_the_colour_scheme(page):
    def brightness(selector, name):
        colour = page.locator(selector).first.evaluate(f"own => getComputedStyle(own).{name}")
        return np.mean([int(part) for part in re.findall(r"\d+", colour)[:3]])

    sign = -1 if page.evaluate("matchMedia('(prefers-color-scheme: dark)').matches") else 1
    chart(page, "front-plot")
    paper = brightness("#front-plot .main-svg", "backgroundColor")
    assert sign * (paper - brightness("#front-plot .xtick text", "fill")) > 100
    assert sign * (brightness("body", "backgroundColor") - brightness("h1", "color")) > 150


@pytest.mark.parametrize("cost", ["gflops", "params", "latency_ms"])
def test_a_budget_selects_the_model_that_pick_does(page, trained, cost):
    field, costs = page.locator(f"#budget [name={cost}]"), set(trained.trials[cost].to_pylist())
    for limit in costs:
        field.fill(str(limit))
        trial = trained.pick(**{f"max_{cost}": limit}).trial_id
        expect(page.locator("#model h3")).to_contain_text(f"#{trial} ")
        command = shlex.split(page.locator("#budget-command code").text_content())
        assert printed(*command[1:])["trial_id"] == trial
    field.fill(str(min(costs) / 2))
    expect(page.locator("#budget-answer")).to_contain_text("No model fits")
    field.fill("")
    page.select_option("#front-cost", "gflops")


def test_a_dot_and_a_row_lead_to_that_models_scores_pictures_and_commands(page, trained):
    def shows(row):
        card = page.locator("#model")
        expect(card.locator("h3")).to_contain_text(f"#{row['trial_id']} ")
        expect(card.locator("h3")).to_be_in_viewport()
        expect(card.locator(".scores")).to_contain_text(score_text(row["test_iou"]))
        expect(card.locator(".predicted")).to_be_visible()
        expect(card.locator("code").first).to_contain_text(f"--trial {row['trial_id']} ")

    first, last = trained.trials.to_pylist()[0], trained.pareto.sort_by("trial_id").to_pylist()[-1]
    page.get_by_role("button", name="All", exact=True).click()
    page.locator("#trial-table tr:has([data-model='0']) td").nth(1).click()
    shows(first)
    dot = chart(page, "front-plot").locator(".trace").last.locator(".point").last
    dot.hover(force=True)
    expect(page.locator("#front-plot .hovertext")).to_contain_text(f"#{last['trial_id']} ")
    dot.click(force=True)
    shows(last)

    label = chart(page, "front-plot").locator(".annotation", has_text=f"#{last['trial_id']}")
    ring, dot = (own.bounding_box() for own in (label.locator("path").last, dot))
    for start, length in (("x", "width"), ("y", "height")):
        assert ring[start] + ring[length] / 2 == pytest.approx(dot[start] + dot[length] / 2, abs=2)


def test_two_models_get_the_paired_interval_in_words(page, trained):
    best, iou = trained.pick("iou").trial_id, trained.quality_objectives()[0]
    choose(page, best)
    page.select_option("#compare-other", "0")
    ours, theirs = resampled_means(*unit_scores(trained, [best, 0], [iou])[0])
    low, high = np.sort(ours - theirs)[[25, -26]]
    row = page.locator("#differences tr").nth(1)
    expect(row).to_contain_text(f"{low:+.3f} to {high:+.3f}")
    expect(row).to_contain_text(f"#{best} is clearly better")
    expect(page.locator("#compare-verdict")).to_contain_text("clearly better on IoU")


def test_masks_are_large_named_and_share_a_zoom_to_the_photos_pixels(page):
    page.locator("#zoom-pixels").click()
    panes = page.locator(".panes .pane")
    panes.first.focus()
    before = panes.first.locator(".photo").evaluate("own => own.offsetLeft")
    page.keyboard.press("ArrowLeft")
    boxes = page.locator(".panes img").evaluate_all(
        "all => all.map(own => [own.offsetLeft, own.offsetTop, own.width, own.naturalWidth])"
    )
    assert boxes == [[boxes[0][0], boxes[0][1], 640, 640]] * 6 and boxes[0][0] > before
    page.locator(".panes").evaluate("own => own.scrollIntoView()")
    for side in (0, 1):
        assert panes.nth(side).bounding_box()["width"] > 300
        expect(page.locator(".panes figcaption").nth(side)).to_be_in_viewport()
    expect(page.locator("#masks .key")).to_contain_text("False alarm")
    expect(page.locator("#photo")).to_contain_text(SCRIPT)
    page.locator("#zoom-fit").click()


def test_a_trial_has_its_curve_its_parent_and_why_it_ended(page, trained):
    row = next(row for row in trained.trials.to_pylist() if row["parent"] is not None)
    choose(page, row["trial_id"])
    expect(page.locator("#story-text")).to_contain_text(f"its parent, #{row['parent']}")
    expect(page.locator("#story-text")).to_contain_text(row["reason"])
    curve = chart(page, "score-plot").evaluate("own => own.data.at(-1).customdata")
    assert curve[-2:] == [row["parent"], row["trial_id"]]
    expect(page.locator("#outlook")).to_contain_text(re.compile("Too few trials|Probably yes"))


@pytest.mark.parametrize("most", [1, pytest.param(99, marks=pytest.mark.slow)])
def test_every_command_on_the_page_runs_from_another_folder(
    browser, trained, tmp_path, monkeypatch, most
):
    """The quick form runs the commands of one trial, and one `train`, which starts Ray."""
    trials = ids(trained.trials)[-most:]
    monkeypatch.chdir(tmp_path)
    folder = shutil.copytree(trained.path, tmp_path / "the user's run")
    (folder / "status.json").write_text(json.dumps({"finished": False}))
    segfront("report", folder.name)
    lines = {}
    with browser.opened(folder) as page:
        page.locator("#budget [name=gflops]").fill("0.2")
        for trial in trials:
            choose(page, trial)
            lines |= dict.fromkeys(page.locator(".command code").all_text_contents())
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    commands = [shlex.split(line)[1:] for line in lines]
    for command in (own for own in commands if own[0] != "train"):
        segfront(*command)
    for command in [own for own in commands if own[0] == "train"][:most]:
        segfront(*command, "--trials", 1, "--gpus-per-trial", 0)
    assert {own[0] for own in commands} == {
        *("pick", "report", "table", "baseline", "export", "predict", "train")
    }
    for trial in trials:
        assert (elsewhere / f"trial_{trial}.onnx").exists()
        assert len(list((elsewhere / f"masks_{trial}").glob("*.png"))) == 5
