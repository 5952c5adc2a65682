import pytest
import torch
from torch import nn

from trainables.training.muon import MOMENTUM, Muon, matrices_of

SHAPES = [(8, 3, 4, 4), (24, 16, 1, 1), (16, 24, 1, 1), (70, 20, 3, 3), (200, 40)]


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_padded_batches_take_the_steps_of_torchs_muon(layout):
    torch.manual_seed(0)
    starts = [torch.randn(shape) for shape in SHAPES]
    ours = [
        nn.Parameter(w.clone(memory_format=layout) if w.ndim == 4 else +w.clone()) for w in starts
    ]
    theirs = [nn.Parameter(weight.flatten(1).clone()) for weight in starts]
    muon = Muon(ours, weight_decay=0.1)
    reference = torch.optim.Muon(theirs, 0.05, 0.1, MOMENTUM, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        for own, other in zip(ours, theirs, strict=True):
            own.grad = torch.randn_like(own)
            other.grad = own.grad.flatten(1).clone()
        muon.step(0.05)
        reference.step()
    for start, own, other in zip(starts, ours, theirs, strict=True):
        moved = (other - start.flatten(1)).norm()
        assert own.grad is None
        assert (own.flatten(1) - other).norm() < 0.05 * moved  # torch's computes in bfloat16.


def test_depthwise_frozen_and_output_layers_are_left_to_adamw():
    layers = [
        nn.Conv2d(3, 8, 3),
        nn.Conv2d(8, 8, 3, groups=8),
        nn.Conv2d(8, 8, 1),
        nn.Conv2d(8, 4, 1),
    ]
    layers[2].requires_grad_(False)
    assert list(map(id, matrices_of(nn.Sequential(*layers)))) == [id(layers[0].weight)]
