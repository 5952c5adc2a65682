import math

import numpy as np
import pytest
import torch
from torch.nn.functional import max_pool2d

from spaces.candidate import Candidate
from spaces.catalog.losses import LOSSES, TOPOLOGY_LOSSES
from spaces.errors import UserError
from trainables.losses.soft_skeleton import soft_skeleton
from trainables.losses.terms import add_loss, build_loss, needs_skeleton, tubed_skeleton

EVERY_LOSS = [Candidate("unet", loss=name) for name in LOSSES] + [
    Candidate("unet", topology_loss=name) for name in TOPOLOGY_LOSSES if name != "none"
]
every_loss = pytest.mark.parametrize(
    "candidate", EVERY_LOSS, ids=lambda c: f"{c.loss}+{c.topology_loss}"
)


def batch(images=4, size=16):
    """Logits, a soft target, weights with an ignored corner, and a skeleton."""
    random = torch.Generator().manual_seed(0)
    logits = torch.randn(images, 1, size, size, generator=random).requires_grad_()
    target = (3 * torch.rand(logits.shape, generator=random) - 1.5).clamp(0, 1)
    valid = torch.ones_like(target)
    valid[0, :, :6, :6] = 0
    return logits, target, valid, (target == 1).float()


def test_pixel_losses_equal_the_papers_equations():
    logits, target, valid, skeleton = batch()
    p, y = logits.detach().sigmoid()[valid > 0].numpy(), target[valid > 0].numpy()
    bce = -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))
    dice = 1 - (2 * (y * p).sum() + 1) / (y.sum() + p.sum() + 1)
    expected = {
        "bce": bce,
        "dice": dice,
        "bce_dice": 0.3 * bce + 0.7 * dice,
        "log_cosh_dice": math.log(math.cosh(dice)),
    }
    for name, value in expected.items():
        loss = build_loss(Candidate("unet", loss=name, dice_weight=0.7))
        assert loss(logits, target, valid, skeleton).item() == pytest.approx(value, rel=1e-5)


@every_loss
def test_ignored_pixels_carry_no_loss(candidate):
    logits, target, valid, skeleton = batch()
    loss = build_loss(candidate)
    value = loss(logits, target, valid, skeleton)
    value.backward()
    assert not logits.grad[valid == 0].any()
    changed = (torch.where(valid > 0, x, 1 - x) for x in (target, skeleton))
    assert loss(logits, next(changed), valid, next(changed)).item() == pytest.approx(value.item())


@every_loss
def test_false_alarms_on_empty_masks_are_punished(candidate):
    logits, target, valid, _ = batch()
    empty, loss = torch.zeros_like(target), build_loss(candidate)
    assert loss(logits, empty, valid, empty) > loss(logits - 12, empty, valid, empty) + 0.1


@every_loss
@pytest.mark.parametrize("weight", [0.0, 1.0])
def test_saturated_bfloat16_logits_give_a_finite_float32_loss(candidate, weight):
    logits, target, valid, skeleton = batch()
    with torch.autocast("cpu", torch.bfloat16):
        value = build_loss(candidate)((1e4 * logits).bfloat16(), target, weight * valid, skeleton)
    value.backward()
    assert value.dtype == torch.float32
    assert value.isfinite()
    assert logits.grad.isfinite().all()


@every_loss
def test_no_loss_reads_a_value_back_to_the_host(candidate):
    # A meta tensor has no values, so reading one raises.
    assert build_loss(candidate)(*(x.to("meta") for x in batch())).shape == ()


def assert_split_batch_is_exact(candidate):
    tensors = batch()
    whole = build_loss(candidate)(*tensors)
    seen = []
    build_loss(candidate, lambda sums: seen.append(sums) or sums)(*(x[:1] for x in tensors))
    (first,) = seen
    joined = build_loss(candidate, lambda sums: sums + first)(*(x[1:] for x in tensors))
    torch.testing.assert_close(joined, whole)
    torch.testing.assert_close(*(torch.autograd.grad(x, tensors[0]) for x in (joined, whole)))


@every_loss
def test_a_split_batch_gives_the_loss_and_gradient_of_the_whole(candidate):
    assert_split_batch_is_exact(candidate)


@pytest.mark.parametrize("name", ["cl_dice", "skeleton_recall"])
def test_topology_losses_mind_a_lost_twig_more_than_a_thinner_trunk(name):
    tree = np.zeros((48, 48), bool)
    tree[:, 4:11] = tree[20, 11:41] = True
    no_twig, thinner = tree.copy(), tree.copy()
    no_twig[20, 11:] = thinner[18:, 4] = False
    assert no_twig.sum() == thinner.sum()

    def tensor(mask):
        return torch.from_numpy(mask).float()[None, None]

    def value(candidate, mask):
        skeleton = tensor(tubed_skeleton(tree)) if needs_skeleton(candidate) else None
        valid = torch.ones(1, 1, 48, 48)
        return build_loss(candidate)(40 * tensor(mask) - 20, tensor(tree), valid, skeleton).item()

    plain, topological = Candidate("unet"), Candidate("unet", topology_loss=name)
    assert value(plain, no_twig) == pytest.approx(value(plain, thinner))
    assert value(topological, no_twig) > value(topological, thinner) + 0.03
    assert value(topological, tree) == pytest.approx(0, abs=1e-4)


def test_soft_skeleton_equals_the_published_algorithm():
    def erode(x):
        return torch.minimum(-max_pool2d(-x, (3, 1), 1, (1, 0)), -max_pool2d(-x, (1, 3), 1, (0, 1)))

    def ridge(x):
        return (x - max_pool2d(erode(x), 3, 1, 1)).relu()

    masks = layer = batch()[0].sigmoid()
    expected = ridge(layer)
    for _ in range(3):
        layer = erode(layer)
        expected = expected + (1 - expected) * ridge(layer)
    torch.testing.assert_close(soft_skeleton(masks), expected)


def test_a_tubed_skeleton_is_five_wide_and_stays_inside_the_mask():
    mask = np.zeros((40, 40), bool)
    mask[:, 2:13] = mask[:, 30] = True
    assert np.flatnonzero(tubed_skeleton(mask)[20]).tolist() == [5, 6, 7, 8, 9, 30]
    assert not tubed_skeleton(np.zeros_like(mask)).any()


def test_an_added_loss_trains_and_splits_like_the_others():
    add_loss("squared", lambda logits, target, valid: (valid * (logits - target) ** 2).mean())
    logits, target, valid, _ = batch()
    value = build_loss(Candidate("unet", loss="squared"))(logits, target, valid, None)
    torch.testing.assert_close(value, (valid * (logits - target) ** 2).mean())
    assert_split_batch_is_exact(Candidate("unet", loss="squared", topology_loss="cl_dice"))


@pytest.mark.parametrize("name", ["dice", "bcedice", "cl_dice"])
def test_an_added_loss_cannot_replace_a_built_in(name):
    with pytest.raises(UserError, match="already uses"):
        add_loss(name, lambda logits, target, valid: logits.mean())
