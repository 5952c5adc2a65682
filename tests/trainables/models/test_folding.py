import pytest
import torch
from torch import nn

from spaces.candidate import Architecture
from trainables.models.build import build_model
from trainables.models.folding import folded


def batch_norms(module):
    return sum(isinstance(layer, nn.BatchNorm2d) for layer in module.modules())


@pytest.mark.parametrize(
    "architecture",
    [Architecture("twig", scale=1.0), Architecture("un3", decoder_width=0.0625)],
)
@torch.no_grad()
def test_a_folded_copy_computes_the_same_and_the_model_is_untouched(architecture):
    torch.manual_seed(0)
    model, images = build_model(architecture, pretrained=False), torch.rand(2, 3, 64, 64)
    for _ in range(5):
        model(images)
    count, copy = batch_norms(model), folded(model.eval())
    assert batch_norms(copy) < batch_norms(model) == count
    torch.testing.assert_close(copy(images), model(images), atol=1e-4, rtol=1e-4)


def test_layers_that_only_stand_side_by_side_are_not_folded():
    class Parallel(nn.Sequential):
        def forward(self, x):
            return sum(layer(x) for layer in self)

    assert batch_norms(folded(Parallel(nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)))) == 1
