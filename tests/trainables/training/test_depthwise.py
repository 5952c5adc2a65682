import copy

import pytest
import torch
from torch import nn

from trainables.training.depthwise import speed_up


@pytest.mark.parametrize(
    ("side", "dilation", "stride", "padding", "groups"),
    [
        (5, 1, 1, 2, 8),
        (7, 1, 1, 3, 8),
        (5, 2, 1, 4, 8),
        (3, 8, 1, 8, 8),  # Reaches across the width only.
        (3, 9, 1, 9, 8),  # Reaches nothing.
        (5, 1, 2, 2, 8),
        (5, 1, 1, 0, 8),
        (5, 1, 1, 2, 2),
    ],
)
@pytest.mark.parametrize("bias", [False, True])
def test_values_and_gradients_are_torchs_own(side, dilation, stride, padding, groups, bias):
    torch.manual_seed(0)
    plain = nn.Conv2d(8, 8, side, stride, padding, dilation, groups, bias)
    fast = copy.deepcopy(plain)
    speed_up(fast)
    maps = torch.randn(3, 8, 6, 9).contiguous(memory_format=torch.channels_last).requires_grad_()
    expected = plain(maps)
    assert torch.equal(fast(maps), expected)
    with torch.autocast("cpu", torch.bfloat16):
        found = fast(maps).float()
    slope = torch.randn_like(expected)
    ours, theirs = (
        [result, *torch.autograd.grad(result, [maps, *conv.parameters()], slope)]
        for result, conv in ((found, fast), (expected, plain))
    )
    for own, right in zip(ours, theirs, strict=True):
        assert (own - right).norm() < 0.02 * right.norm()
