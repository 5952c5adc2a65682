import numpy as np
import pytest

from trainables.metrics.thin import choose_thin_width, disk


def bars(*widths):
    mask = np.zeros((30, 20 + sum(widths) + 10 * len(widths)), bool)
    left = 10
    for width in widths:
        mask[:, left : left + width] = True
        left += width + 10
    return mask


def test_the_default_disk_has_21_pixels():
    assert disk(5).sum() == 21


@pytest.mark.parametrize(
    ("masks", "expected"),
    [
        ([bars(2)], (5, True)),
        ([bars(10)], (11, True)),
        ([bars(4), bars(36)], (5, True)),
        ([bars(4), bars(37)], (5, False)),
        ([bars(1, 14, 30), bars()], (15, True)),
        ([bars()], (5, False)),
    ],
)
def test_thin_width_is_the_smallest_that_covers_a_tenth_of_all_foreground(masks, expected):
    assert choose_thin_width(iter(masks)) == expected
