import numpy as np
import pytest
from scipy import ndimage
from skimage.morphology import skeletonize, thin

from tests.trainables.metrics.drawn import arc, line
from trainables.metrics.prepared import skeleton
from trainables.metrics.scoring import Truth, score
from trainables.metrics.strokes import Strokes, measure_strokes
from trainables.metrics.thinning import thinned


def blobs(seed):
    random = np.random.default_rng(seed)
    noise = random.normal(size=random.integers(1, 40, 2))
    return ndimage.gaussian_filter(noise, random.choice([0, 1, 3])) > 0


def counts(mask):
    strokes = measure_strokes(mask)
    return strokes.components, strokes.tips, strokes.junctions


def test_thinning_gives_scikit_images_skeleton():
    for seed in range(100):
        mask = np.pad(blobs(seed), 1)
        assert np.array_equal(thinned(mask), np.flatnonzero(thin(mask))), seed
        assert np.array_equal(skeleton(blobs(seed)), skeletonize(blobs(seed))), seed


def test_every_pattern_of_four_by_four_pixels_has_scikit_images_skeleton():
    patterns = (np.arange(2**16)[:, None] >> np.arange(16) & 1).astype(bool).reshape(-1, 4, 4)
    mask = np.pad(patterns, ((0, 0), (0, 1), (0, 0))).reshape(-1, 4)
    assert np.array_equal(skeleton(mask), skeletonize(mask))


@pytest.mark.parametrize("width", [3, 4, 6, 9])
def test_lines_and_arcs_have_their_length_and_width_at_any_angle(width):
    random = np.random.default_rng(width)
    for degrees in random.uniform(0, 360, 10):
        for mask in (
            line(200, width, degrees),
            line(200, width, degrees, round_ends=True),
            arc(200, width, degrees, radius=random.uniform(40, 100)),
        ):
            strokes = measure_strokes(mask)
            assert strokes.length == pytest.approx(200, rel=0.03), degrees
            assert strokes.width_mean == pytest.approx(width, rel=0.12), degrees
            assert strokes.width_max == pytest.approx(width, abs=0.6), degrees
            assert (strokes.components, strokes.tips, strokes.junctions) == (1, 2, 0), degrees


@pytest.mark.parametrize("degrees", [0, 22.5, 45, 90, 135])
def test_length_is_the_same_along_the_grid_and_across_it(degrees):
    for width in (1.5, 5):
        assert measure_strokes(line(200, width, degrees)).length == pytest.approx(200, rel=0.015)


@pytest.mark.parametrize("degrees", range(0, 90, 13))
def test_a_crossing_is_one_junction_and_a_ring_has_no_tips(degrees):
    assert counts(line(200, 7, degrees) | line(200, 5, degrees + 70)) == (1, 4, 1)
    ring = arc(1000, 5, degrees, radius=60)
    assert measure_strokes(ring).length == pytest.approx(2 * np.pi * 60, rel=0.01)
    assert counts(ring) == (1, 0, 0)
    assert counts(ring | line(200, 5, degrees)) == (1, 2, 2)


def test_bumps_of_the_outline_are_no_tips_but_twigs_are():
    mask = np.zeros((60, 200), bool)
    mask[25:36, 10:190] = True
    plain = measure_strokes(mask)
    for column in range(20, 180, 20):
        mask[22:25, column : column + 2] = True
    assert (ndimage.convolve(thin(mask) * 1, np.ones((3, 3)))[thin(mask)] == 2).sum() > 2
    assert counts(mask) == (1, 2, 0)
    assert measure_strokes(mask).length == pytest.approx(plain.length, rel=0.02)
    mask[36:50, 90:92] = True
    assert counts(mask) == (1, 3, 1)


def test_the_greatest_width_is_the_widest_strokes_and_the_mean_is_by_length():
    mask = line(180, 3, 0, centre=(50, 110)) | line(60, 15, 30, centre=(150, 110))
    strokes = measure_strokes(mask)
    assert strokes.width_max == pytest.approx(15, abs=0.6)
    assert strokes.width_mean == pytest.approx((180 * 3 + 60 * 15) / 240, rel=0.03)


def test_a_stroke_that_leaves_the_frame_is_measured_up_to_it():
    mask = np.zeros((40, 100), bool)
    mask[10:19] = True
    assert measure_strokes(mask).length == pytest.approx(100, abs=1)


def test_an_empty_mask_is_all_zeros_and_a_dot_has_no_length():
    assert measure_strokes(np.zeros((5, 7), bool)) == Strokes(0, 0, 0, 0, 0, 0, 0)
    assert measure_strokes(np.ones((1, 1), bool)) == Strokes(0, 1, 1, 1, 1, 0, 0)


def test_any_mask_gets_sound_figures():
    for seed in range(100):
        mask = blobs(seed)
        strokes = measure_strokes(mask)
        assert strokes.components == ndimage.label(mask, np.ones((3, 3)))[1], seed
        assert 0 <= strokes.length <= 1.5 * strokes.area == 1.5 * mask.sum(), seed
        assert 0 <= strokes.width_mean <= strokes.width_max <= 2 * min(mask.shape), seed


def test_length_error_is_a_share_of_the_true_length():
    truth, empty = line(100, 5, 20), np.zeros((220, 220), bool)

    def error(true, predicted):
        return score(Truth(true), predicted, ["length_error"])["length_error"]

    assert error(truth, line(100, 9, 65)) == pytest.approx(0, abs=0.02)
    assert error(truth, line(75, 5, 20)) == pytest.approx(0.25, abs=0.02)
    assert error(truth, line(125, 5, 20)) == pytest.approx(0.25, abs=0.02)
    assert error(truth, empty) == error(empty, truth) == 1
    assert error(empty, empty) is None
