import logging
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from search.report.baselines.cheap import ensure_cheap_baselines
from search.results.baselines import CHEAP
from search.results.folder import load_run
from search.results.models import load_model
from tests.search.report.pages import chart
from tests.search.results.runs import printed, segfront

NAME = "=<b>Other</b> tool"


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained.path, tmp_path / "run")


@pytest.fixture
def masks(trained, tmp_path):
    """The default pick's own masks, as another tool's."""
    model, folder = load_model(trained), tmp_path / "masks"
    folder.mkdir()
    for image in trained.images["image"].unique().to_pylist():
        Image.fromarray(model.mask(image)).save(folder / Path(image).name)
    return folder


def test_marking_everything_scores_the_share_of_foreground(trained):
    everything, threshold, ridge = rows = trained.baseline_rows()
    assert tuple(row["baseline"] for row in rows) == CHEAP
    masks = [pair["mask"] for pair in trained.pairs() if pair["split"] == "val"]
    share = np.mean([np.mean(np.asarray(Image.open(mask)) > 0) for mask in masks])
    assert (everything["val_iou"], everything["val_recall"]) == pytest.approx((share, 1))
    assert min(threshold["val_iou"], ridge["val_iou"]) > 2 * share


def test_baselines_that_would_take_too_long_wait_for_the_report(trained, folder, caplog):
    shutil.rmtree(folder / "baselines")
    with caplog.at_level(logging.INFO, "search"):
        ensure_cheap_baselines(load_run(folder), seconds=0)
    assert "scores them afterwards" in caplog.text and not load_run(folder).baselines
    segfront("report", folder, "--no-pictures")
    assert load_run(folder).baseline_rows() == trained.baseline_rows()


def test_added_masks_are_scored_as_a_trial_is_and_join_the_page_and_the_table(
    trained, folder, masks, browser
):
    pick = trained.pick().row
    row = printed("baseline", folder, masks, "--name", NAME, "--gflops", 2)[-1]
    scores = {key: value for key, value in row.items() if key.startswith(("val_", "test_"))}
    assert scores == pytest.approx({key: pick[key] for key in scores}, abs=1e-4)
    assert len(scores) == 2 * len(trained.metrics())
    assert f",'{NAME}," in segfront("table", folder, "--format", "csv").stdout
    assert len(printed("query", folder, f"FROM baselines WHERE baseline = '{NAME}'")) == 10

    with browser.opened(folder) as page:
        assert NAME in chart(page, "front-plot").locator(".annotation").all_text_contents()
        assert NAME in page.locator("#paper").text_content()
        page.select_option("#compare-other", label=NAME)
        assert "The same on every photo" in page.locator("#differences").text_content()
        ours, theirs = (own.get_attribute("src") for own in page.locator(".panes .predicted").all())
        assert ours == theirs

    assert len(printed("baseline", folder, "--name", NAME, "--remove")) == len(CHEAP)


def test_missing_masks_and_those_of_another_size_are_named_and_nothing_is_kept(folder, masks):
    def error(*options):
        return segfront("baseline", folder, masks, "--name", *options, status=2).stderr

    assert "every run has" in error("ridge filter")
    assert "above 0" in error("x", "--gflops", 0)
    first = min(masks.iterdir())
    Image.open(first).resize((320, 200)).save(first)
    assert f"{first} is 320x200, but its photo" in error("x")
    first.unlink()
    assert f"for 1 of the run's 10 val and test photos: {first.name}" in error("x")
    assert len(load_run(folder).baselines) == len(CHEAP)
