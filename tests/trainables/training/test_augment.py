import numpy as np
import pytest
import torch

from tests import tiny
from trainables.training.augment import apply_changes, draw_changes


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("multi_scale", [False, True])
def test_the_mask_moves_with_the_photo(seed, multi_scale):
    rng = np.random.default_rng(seed)
    mask = torch.from_numpy(rng.random((6, 1, 8, 8)) > 0.5).float()
    mask = torch.nn.functional.interpolate(mask, scale_factor=8)
    changes = draw_changes(tiny.candidate(multi_scale=multi_scale), 6, rng)
    changed = apply_changes(mask.repeat(1, 4, 1, 1), changes)
    assert not torch.equal(changed[:, 3:], mask)
    assert changed.min() >= 0 and changed.max() <= 1 + 1e-6
    assert (changed[:, 0][changed[:, 3] > 0.99] > 0.6).all()
    assert (changed[:, 0][changed[:, 3] < 0.01] < 0.2).all()


def test_a_line_of_one_pixel_stays_sharp():
    planes = torch.zeros(20, 4, 64, 64)
    planes[..., ::8] = 1
    changes = draw_changes(tiny.candidate(), 20, np.random.default_rng(0))
    assert apply_changes(planes, changes)[:, 3].unique().tolist() == [0, 1]


def test_multi_scale_alone_changes_no_colour_and_flips_nothing():
    candidate = tiny.candidate(augment=False, multi_scale=True)
    changes = draw_changes(candidate, 200, np.random.default_rng(0))
    torch.testing.assert_close(changes[:, 6:], torch.eye(3, 4).flatten().expand(200, 12))
    assert 0.5 <= changes[:, 0].min() < 0.6 and 1.8 < changes[:, 0].max() <= 2
