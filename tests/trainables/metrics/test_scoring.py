import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from spaces.catalog.metrics import METRICS, PAPER_SCRIPT, STANDARD
from spaces.errors import UserError
from tests.trainables.metrics.literal import literal_scores
from trainables.metrics.scoring import Truth, add_metric, mean_scores, score

CASES = json.loads(Path(__file__).with_name("metric_cases.json").read_text())
BUILT_IN = STANDARD + PAPER_SCRIPT


def drawn(rows):
    return np.array([[character == "#" for character in row] for row in rows])


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_worked_cases_have_their_values(case):
    scores = score(Truth(drawn(case["truth"])), drawn(case["prediction"]))
    assert scores == pytest.approx(case["expected"], abs=1e-6)


def assert_literal(seed):
    """Speckle, blobs, empty and full masks, on sizes down to one pixel."""
    random = np.random.default_rng(seed)
    shape = tuple(random.integers(1, 30, 2))

    def field():
        values = ndimage.gaussian_filter(random.normal(size=shape), random.choice([0, 1, 3]))
        return values / np.abs(values).max()

    levels, shares = [-9, -0.3, 0, 0.3, 9], [0.05, 0.3, 0.3, 0.3, 0.05]
    base = field()
    truth = base > random.choice(levels, p=shares)
    prediction = base + random.choice([0.1, 0.5, 2]) * field() > random.choice(levels, p=shares)
    ignored = field() > random.choice([0.5, 9])
    width = int(random.integers(2, 16))
    scores = score(Truth(truth, ignored if ignored.any() else None, width), prediction, BUILT_IN)
    assert scores == pytest.approx(literal_scores(truth, prediction, ignored, width)), seed


def test_metrics_equal_their_literal_definitions():
    for seed in range(200):
        assert_literal(seed)


@pytest.mark.slow
def test_metrics_equal_their_literal_definitions_on_many_more_masks():
    for seed in range(200, 2200):
        assert_literal(seed)


def test_more_components_than_sixteen_bits_can_number_are_matched():
    dots = np.zeros((600, 600), bool)
    dots[::2, ::2] = True
    prediction = dots.copy()
    prediction[:150] = False
    scores = score(Truth(dots), prediction, ["cpr", "component_error"])
    assert scores == {"cpr": 0.75, "component_error": 22_500}


def test_a_truth_can_be_reused_and_leaves_its_inputs_alone():
    random = np.random.default_rng(0)
    masks = random.random((4, 20, 30)) < 0.4
    before = masks.copy()
    truth = Truth(masks[0].T, masks[1].T)
    score(truth, masks[2].T, BUILT_IN)
    assert score(truth, masks[3].T, BUILT_IN) == pytest.approx(
        literal_scores(masks[0].T, masks[3].T, masks[1].T, 5)
    )
    assert np.array_equal(masks, before)
    assert np.array_equal(truth.ignored, masks[1].T)


def test_a_truth_with_every_form_is_smaller_than_its_mask():
    mask = np.zeros((512, 512), bool)
    mask[:, 100:108] = mask[200:203] = True
    score(Truth(mask), mask)
    tracemalloc.start()
    truth = Truth(mask)
    score(truth, mask)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < mask.nbytes


def test_empty_masks_earn_nothing_and_false_alarms_on_them_cost():
    stroke, empty = np.zeros((2, 32, 32), bool)
    stroke[10:13, 4:28] = True
    truths = [stroke] * 4 + [empty] * 16
    overlaps = [name for name in BUILT_IN if name != "component_error"]

    def means(predictions):
        pairs = zip(truths, predictions, strict=True)
        return mean_scores(score(Truth(truth), found, overlaps) for truth, found in pairs)

    assert means([empty] * 20) == dict.fromkeys(overlaps, 0)
    assert means(truths) == dict.fromkeys(overlaps, 1)
    assert means([stroke] * 20) == dict.fromkeys(overlaps, 0.2) | {"recall": 1, "cpr": 1}


def test_masks_of_different_shapes_are_refused():
    with pytest.raises(ValueError, match="prediction is"):
        score(Truth(np.ones((4, 6), bool)), np.ones((6, 4), bool))


def test_means_leave_out_the_images_where_a_metric_is_not_defined():
    rows = [{"iou": 1.0, "recall": None, "cpr": None}, {"iou": 0.0, "recall": 0.5, "cpr": None}]
    assert mean_scores(rows) == {"iou": 0.5, "recall": 0.5, "cpr": None}


def test_an_added_metric_sees_ignored_pixels_as_background():
    add_metric("extra_pixels", lambda truth, prediction: (prediction & ~truth).sum(), False)
    truth = Truth(drawn(["#..."]), drawn(["...#"]))
    assert score(truth, drawn(["####"]), ["extra_pixels"]) == {"extra_pixels": 2.0}
    assert not METRICS["extra_pixels"].higher_is_better


def test_an_added_metric_that_returns_nan_is_an_error_not_a_score():
    add_metric("extra_pixels", lambda truth, prediction: float("nan"))
    with pytest.raises(UserError, match="'extra_pixels' returned nan"):
        score(Truth(drawn(["#"])), drawn(["#"]), ["extra_pixels"])


@pytest.mark.parametrize("name", ["iou", "tsiou", "gflops", "loss", "my metric", "a,b", ""])
def test_an_added_metric_cannot_take_a_used_or_unusable_name(name):
    with pytest.raises(UserError, match="name"):
        add_metric(name, lambda truth, prediction: 0.0)
