"""Starting a network from the weights of a trained relative."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from trainables.models.heads.twig import Twig


@torch.no_grad()
def inherit(model: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Copy what `model` has in common with the network of `weights`.

    Only Twigs may differ in shape. A narrower one takes the first channels. A wider or deeper one
    starts by computing what its parent does, as in Net2Net (Chen et al., 2016): its new channels
    keep their random filters, and the old ones do not yet read them.
    """
    if not isinstance(model, Twig):
        model.load_state_dict(weights)
        return
    own = model.state_dict()
    for name, theirs in model.aligned(weights).items():
        if name in own:
            shared = tuple(map(slice, map(min, own[name].shape, theirs.shape)))
            if theirs.ndim == 4:
                own[name][shared[0]] = 0
            own[name][shared] = theirs[shared]
