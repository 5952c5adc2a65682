"""Folding each BatchNorm into the convolution before it, which saves a pass over its maps."""

from copy import deepcopy
from itertools import pairwise

from torch import nn
from torch.nn.utils import fuse_conv_bn_eval


def folded(module: nn.Module) -> nn.Module:
    """A copy for prediction alone. It computes the same up to float32's rounding."""
    module = deepcopy(module).eval()
    for chain in list(module.modules()):
        # Only here is it sure that one layer's output goes to the next, and to no other.
        if not isinstance(chain, nn.Sequential) or type(chain).forward is not nn.Sequential.forward:
            continue
        for place, (first, second) in enumerate(pairwise(list(chain))):
            if (
                type(first) is nn.Conv2d
                and type(second) is nn.BatchNorm2d
                and second.track_running_stats
            ):
                chain[place], chain[place + 1] = fuse_conv_bn_eval(first, second), nn.Identity()
    return module
