import numpy as np
import pytest

from spaces.errors import UserError
from trainables.metrics.scoring import Truth, score
from trainables.metrics.thresholds import THRESHOLDS, logit, recall_curve, threshold_for_recall


@pytest.fixture
def image():
    random = np.random.default_rng(0)
    truth = Truth(random.random((40, 50)) < 0.3, random.random((40, 50)) < 0.1)
    return random.normal(0, 6, truth.shape).astype(np.float32), truth


def recall_at(threshold, logits, truth):
    return score(truth, logits > logit(threshold), ["recall"])["recall"]


def test_the_curve_holds_the_recall_at_every_threshold(image):
    assert recall_curve(*image) == pytest.approx([recall_at(t, *image) for t in THRESHOLDS])


def test_an_empty_truth_has_no_curve(image):
    assert recall_curve(image[0], Truth(np.zeros((40, 50), bool))) is None


@pytest.mark.parametrize("wanted", [0.2, 0.5, 0.95])
def test_the_chosen_threshold_is_the_highest_that_reaches_the_recall(image, wanted):
    threshold, reached = threshold_for_recall(recall_curve(*image).tolist(), wanted)
    assert recall_at(threshold, *image) == pytest.approx(reached)
    assert reached >= wanted > recall_at(min(THRESHOLDS[threshold < THRESHOLDS]), *image)


def test_a_recall_out_of_reach_is_refused_with_the_most_there_is(image):
    with pytest.raises(UserError, match=r"does not reach 1: .* it is 0\.9"):
        threshold_for_recall(recall_curve(*image).tolist(), 1.0)
    with pytest.raises(UserError, match="no recall curve"):
        threshold_for_recall(None, 0.9)
