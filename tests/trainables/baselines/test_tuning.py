from dataclasses import replace

import cv2
import numpy as np
import pytest
from skimage.filters import frangi

from trainables.baselines.filters import SIGMA, Filter, ridges
from trainables.baselines.tuning import best_filters, level_counts
from trainables.metrics.scoring import Truth, score


def lines(seed, contrast, side=128):
    """Thin lines under light that changes across the photo by far more than their contrast."""
    rng, mask = np.random.default_rng(seed), np.zeros((side, side), np.uint8)
    for start, end in rng.integers(side, size=(5, 2, 2)).tolist():
        cv2.line(mask, start, end, 1, 2)
    grey = np.linspace(60, 190, side) + contrast * mask.astype(int) + rng.normal(0, 2, mask.shape)
    return np.dstack([grey.astype(np.uint8)] * 3), Truth(mask > 0)


def iou(chosen, photo, truth):
    return score(truth, chosen.mask(photo), ["iou"])["iou"]


@pytest.mark.parametrize("contrast", [30, -30])
def test_the_ridge_filter_finds_light_and_dark_lines_that_no_threshold_can(contrast):
    counts = (level_counts(*lines(seed, contrast), np.inf) for seed in range(2))
    threshold, ridge = best_filters(counts)
    unseen = lines(9, contrast)
    assert ridge.dark == (contrast < 0)
    assert iou(ridge, *unseen) > 0.75 and iou(threshold, *unseen) < 0.3


def test_no_other_level_scores_better_than_the_tuned_one():
    pair = lines(0, 30)
    for chosen in best_filters([level_counts(*pair, np.inf)]):
        others = (replace(chosen, level=level) for level in range(256))
        assert iou(chosen, *pair) == max(iou(other, *pair) for other in others)


def test_windows_of_a_large_photo_tune_nearly_as_well_as_all_of_it():
    pair = lines(0, 30, side=768)
    whole, sampled = (best_filters([level_counts(*pair, most)])[1] for most in (np.inf, 2e5))
    assert iou(sampled, *pair) > 0.95 * iou(whole, *pair)


def test_ignored_pixels_do_not_count():
    photo, mask = np.zeros((32, 32, 3), np.uint8), np.zeros((32, 32), bool)
    photo[:4], photo[8:], mask[:4] = 100, 200, True
    truth = Truth(mask, ignored=photo[..., 0] == 200)
    threshold, _ = best_filters([level_counts(photo, truth, np.inf)])
    assert iou(threshold, photo, truth) == 1


def test_frangi_ranks_pixels_as_scikit_images_does():
    plane = lines(0, 30)[0][..., 0]
    ours = ridges(plane, "frangi", 0)[0][8:-8, 8:-8]
    theirs = frangi(plane.astype(float), [SIGMA], black_ridges=False)[8:-8, 8:-8]
    a, b = (own >= np.quantile(own, 0.95) for own in (ours, theirs))
    assert (a & b).sum() / (a | b).sum() > 0.8


def test_a_filter_describes_itself():
    assert Filter("threshold", "red", dark=True, level=200).describe().startswith("red below 55")
