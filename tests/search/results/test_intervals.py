import numpy as np
import pytest
from scipy import stats

from search.results.folder import load_run
from search.results.intervals import margin, resampled_means, rows_with_intervals
from tests.search.results.runs import edit, run_of

EASE = np.random.default_rng(1).uniform(0.2, 0.8, 40)
NOISE = np.resize([0.05, -0.05], 40)


def judged(folder, *models, group=lambda index: ""):
    """The rows for ever costlier models, each given as its scores on 40 validation images."""
    trials = [
        {"gflops": 1.0 + index, **{f"val_{k}": np.nanmean(v) for k, v in scores.items()}}
        for index, scores in enumerate(models)
    ]
    run_of(folder, *trials)
    pairs = [
        {"image": f"{i}", "name": f"{i}", "split": "val", "group": group(i)} for i in range(40)
    ]
    images = [
        {"trial_id": trial, "image": f"{i}", "split": "val", "iou": 0.5, "ts_iou": 0.5, "cpr": 0.5}
        | {name: None if np.isnan(values[i]) else values[i] for name, values in scores.items()}
        for trial, scores in enumerate(models)
        for i in range(40)
    ]
    edit(folder, "split", lambda _: pairs)
    edit(folder, "images", lambda _: images[::-1])
    run = load_run(folder)
    return rows_with_intervals(run, run.front(), run.objectives())


def test_interval_agrees_with_scipy_and_skips_undefined_scores(tmp_path):
    scores = np.where(np.arange(40) % 4, EASE, np.nan)
    (row,) = judged(tmp_path, {"ts_iou": scores})
    defined = scores[~np.isnan(scores)]
    expected = stats.bootstrap([defined], np.mean, method="percentile", rng=0).confidence_interval
    assert (row["val_ts_iou_low"], row["val_ts_iou_high"]) == pytest.approx(expected, abs=0.008)


def test_models_that_differ_in_their_false_alarms_on_empty_masks_both_get_intervals(tmp_path):
    clean = np.where(np.arange(40) < 6, EASE, np.nan)
    alarmed = np.where(np.arange(40) < 30, np.nan_to_num(clean), np.nan)
    cheap, costly = judged(tmp_path, {"iou": alarmed}, {"iou": clean})
    for row in (cheap, costly):
        assert row["val_iou_low"] < row["val_iou"] < row["val_iou_high"]
    assert cheap["val_iou_high"] < costly["val_iou_low"]
    assert costly["no_better_than"] is None


def test_intervals_cover_the_true_mean_95_times_in_100():
    samples = np.random.default_rng(0).beta(4, 2, (600, 100))
    low, high = np.quantile(resampled_means(samples, np.ones_like(samples)), [0.025, 0.975], axis=1)
    assert np.mean((low < 4 / 6) & (high > 4 / 6)) == pytest.approx(0.95, abs=0.025)


def test_small_gain_on_every_image_counts_although_intervals_overlap(tmp_path):
    cheap, costly = judged(tmp_path, {"iou": EASE}, {"iou": EASE + 0.005})
    assert costly["val_iou_low"] < cheap["val_iou"]
    assert costly["no_better_than"] is None


def test_gain_within_the_noise_is_marked_with_the_cheapest_equal(tmp_path):
    scores = [EASE - 0.1, EASE, EASE + NOISE + 0.002, EASE - NOISE + 0.004]
    rows = judged(tmp_path, *({"iou": iou} for iou in scores))
    assert [row["no_better_than"] for row in rows] == [None, None, 1, 1]


def test_clear_gain_on_one_objective_is_enough(tmp_path):
    rows = judged(tmp_path, {"iou": EASE}, {"iou": EASE - 0.1, "cpr": np.full(40, 0.6)})
    assert [row["no_better_than"] for row in rows] == [None, None]


def test_frames_of_one_group_count_as_one_observation(tmp_path):
    frames = {"iou": np.repeat(EASE[:10], 4)}
    (apart,) = judged(tmp_path / "apart", frames)
    (grouped,) = judged(tmp_path / "grouped", frames, group=lambda index: f"tree {index // 4}")
    iou = load_run(tmp_path / "apart").objectives()[0]
    assert margin(grouped, iou) / margin(apart, iou) == pytest.approx(2, rel=0.15)


def test_too_few_groups_give_no_interval_and_no_mark(tmp_path):
    models = {"iou": EASE}, {"iou": EASE + NOISE + 0.001}
    rows = judged(tmp_path, *models, group=lambda index: f"tree {index % 4}")
    assert [(row["val_iou_low"], row["no_better_than"]) for row in rows] == [(None, None)] * 2
