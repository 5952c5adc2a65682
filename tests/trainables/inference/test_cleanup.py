import numpy as np
import pytest
from scipy import ndimage

from trainables.inference.cleanup import close_gaps, remove_specks


@pytest.mark.parametrize("gap", [1, 2, 5])
def test_a_twig_is_mended_across_a_gap_of_the_given_width_and_no_wider(gap):
    whole = np.zeros((5, 40), bool)
    whole[1, 1:39] = True
    broken = whole.copy()
    broken[1, 10 : 10 + gap] = False
    assert np.array_equal(close_gaps(broken, gap), whole)
    broken[1, 10 + gap] = False
    assert np.array_equal(close_gaps(broken, gap), broken)


@pytest.mark.parametrize("width", [1, 2, 3, 6])
def test_closing_equals_scipys_on_an_unbounded_image(width):
    mask = np.random.default_rng(width).random((30, 41)) < 0.3 / width
    closed = ndimage.binary_closing(np.pad(mask, 10), np.ones((width + 1, width + 1)))
    assert np.array_equal(close_gaps(mask, width), closed[10:-10, 10:-10])


def test_only_components_below_the_area_are_removed():
    twig = np.eye(8, dtype=bool)
    mask = twig.copy()
    mask[0, 5:] = True
    assert np.array_equal(remove_specks(mask, 3), mask)
    assert np.array_equal(remove_specks(mask, 4), twig)
    assert not remove_specks(mask, 9).any()
