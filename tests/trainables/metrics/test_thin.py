import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainables.metrics.thin import choose_thin_width, disk, morph, thin


def bars(*widths, height=30):
    mask = np.zeros((height, 20 + sum(widths) + 10 * len(widths)), bool)
    left = 10
    for width in widths:
        mask[:, left : left + width] = True
        left += width + 10
    return mask


def test_the_default_disk_has_21_pixels():
    assert disk(5).sum() == 21


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.integers(1, 70), st.integers(1, 200), st.integers(2, 101), st.integers(0, 99))
def test_the_thin_part_is_opencvs_top_hat(height, columns, width, seed):
    coarse = np.random.default_rng(seed).random((4, 2 + seed % 9))
    mask = cv2.resize(coarse, (columns, height), interpolation=cv2.INTER_CUBIC) > 0.35
    np.testing.assert_array_equal(thin(mask, width), morph(mask, cv2.MORPH_TOPHAT, width))


@pytest.mark.parametrize(
    ("mask", "expected"),
    [
        (bars(2), (5, True)),
        (bars(10), (11, True)),
        (bars(4, 6), (5, True)),
        (bars(4, 7), (9, True)),
        (bars(4, 14, 30), (15, True)),  # At the limit, a third is enough.
        (bars(4, 36), (5, False)),
        (bars(4, 36, height=9000), (37, True)),
        (bars(), (5, False)),
    ],
)
def test_thin_width_is_the_smallest_at_which_two_fifths_are_thin(mask, expected):
    def share(width):
        return thin(mask, width).sum() / max(mask.sum(), 1)

    assert choose_thin_width(share, mask.size) == expected
