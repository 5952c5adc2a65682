import numpy as np
import pytest
import torch

from tests import tiny
from trainables.training.batches.augment import (
    color_jitter,
    draw_color_jitter,
    draw_crop_warps,
    draw_square_warps,
    warp_squares,
    with_shifts,
)


def warps_of(count, rng, rotate=False, **keys):
    warps = draw_square_warps(tiny.candidate(**keys), rotate, count, rng)
    return torch.from_numpy(with_shifts(warps, rng)).float()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("multi_scale", [False, True])
def test_the_mask_moves_with_the_photo(seed, multi_scale):
    rng = np.random.default_rng(seed)
    mask = torch.from_numpy(rng.random((6, 1, 8, 8)) > 0.5).float()
    mask = torch.nn.functional.interpolate(mask, scale_factor=8)
    warped = warp_squares(mask.repeat(1, 4, 1, 1), warps_of(6, rng, True, multi_scale=multi_scale))
    red = color_jitter(warped[:, :3], torch.from_numpy(draw_color_jitter(6, rng)).float())[:, 0]
    assert not torch.equal(warped[:, 3:], mask)
    assert red.min() >= 0 and red.max() <= 1
    assert (red[warped[:, 3] > 0.99] > 0.6).all()
    assert (red[warped[:, 3] < 0.01] < 0.2).all()


def test_a_line_of_one_pixel_stays_sharp():
    planes = torch.zeros(20, 1, 64, 64)
    planes[..., ::8] = 1
    assert warp_squares(planes, warps_of(20, np.random.default_rng(0))).unique().tolist() == [0, 1]


def test_multi_scale_alone_flips_and_turns_nothing():
    warps = warps_of(200, np.random.default_rng(0), True, augment=False, multi_scale=True)
    torch.testing.assert_close(warps[:, :, :2], warps[:, :1, :1] * torch.eye(2))
    assert 0.5 <= warps[:, 0, 0].min() < 0.6 and 1.8 < warps[:, 0, 0].max() <= 2


@pytest.mark.parametrize(("rotate", "ways"), [(False, 2), (True, 8)])
def test_only_a_scene_with_no_up_is_turned(rotate, ways):
    signs = np.sign(
        draw_square_warps(tiny.candidate(), rotate, 200, np.random.default_rng(0)).round(6)
    )
    assert len(np.unique(signs + 0.0, axis=0)) == ways
    assert rotate or (signs[:, 1, 1] == 1).all()


@pytest.mark.parametrize(("rotate", "most"), [(False, 0.2), (True, np.pi)])
def test_crops_are_tilted_only_a_little_where_the_scene_has_an_up(rotate, most):
    warps = draw_crop_warps(tiny.twig(), rotate, 2000, np.random.default_rng(0))
    across, down = warps[:, :, 1].T
    assert np.abs(np.arctan2(across, down)).max() == pytest.approx(most, abs=0.01)
    sides = np.linalg.svd(warps, compute_uv=False)
    np.testing.assert_allclose(sides[:, 0], sides[:, 1])
    assert (sides.min(), sides.max()) == pytest.approx((0.8, 1.25), abs=0.01)
