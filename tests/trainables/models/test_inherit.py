import pytest
import torch

from spaces.candidate import Architecture
from trainables.models.build import build_model
from trainables.models.inherit import inherit


def twig(width, depth):
    return build_model(Architecture("twig", scale=1.0, decoder_width=width, depth=depth), False)


@pytest.fixture(scope="module")
def parent():
    torch.manual_seed(0)
    model = twig(0.5, 4)
    for _ in range(30):  # Moves the BatchNorm statistics off their defaults.
        model(torch.rand(4, 3, 64, 64))
    return model.eval()


@pytest.mark.parametrize(("width", "depth"), [(0.5, 4), (1.5, 4), (0.5, 5), (0.75, 6)])
def test_a_wider_or_deeper_child_starts_as_its_parent_and_all_of_it_can_learn(parent, width, depth):
    child, images = twig(width, depth), torch.rand(2, 3, 128, 128)
    inherit(child, parent.state_dict())
    torch.testing.assert_close(child.eval()(images), parent(images), atol=2e-3, rtol=0)
    optimizer = torch.optim.SGD(child.train().parameters(), 0.1)
    for _ in range(3):
        optimizer.zero_grad()
        child(images).square().mean().backward()
        optimizer.step()
    for name, weight in child.named_parameters():
        assert weight.ndim < 4 or weight.grad.flatten(1).any(1).float().mean() > 0.8, name


def test_a_smaller_child_takes_the_first_channels_of_the_same_levels(parent):
    child = twig(0.25, 3)
    inherit(child, parent.state_dict())
    own, theirs = (model.laterals[-1][0].weight for model in (child, parent))
    assert torch.equal(own, theirs[: own.shape[0], : own.shape[1]])
