import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torch import nn

from spaces.candidate import Architecture
from trainables.data.demo import draw_tree
from trainables.data.photos.decoding import read_photo
from trainables.inference.predictor import Predictor
from trainables.inference.tiles import photo_logits
from trainables.models.build import build_model
from trainables.models.saved import ModelCard

TWIG = Architecture("twig", scale=0.5, depth=3, decoder_width=0.5)
TREE = draw_tree(640, np.random.default_rng(0))[0][:611, :533]


def settled(architecture):
    """An untrained network whose BatchNorms have seen a photo, so that its logits vary."""
    torch.manual_seed(0)
    model = build_model(architecture, pretrained=False)
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model(
            torch.from_numpy(np.stack([TREE[200:456, 200:456], TREE[:256, :256]])).permute(
                0, 3, 1, 2
            )
            / 255
        )
    return model.eval()


class Red(nn.Module):
    def __init__(self):
        super().__init__()
        self.shapes = []

    def forward(self, images):
        self.shapes.append(images.shape[2:])
        return images[:, :1]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 700), st.integers(1, 700), st.integers(64, 300))
def test_tiles_of_bounded_size_give_every_pixel_a_weight_of_one(height, width, tile):
    pixels, red = np.random.default_rng(0).integers(0, 256, (1, height, width, 3), np.uint8), Red()
    logits = photo_logits(red, TWIG, pixels, tile=tile)
    np.testing.assert_allclose(logits, pixels[..., 0] / 255, atol=1e-5)
    assert all(side % 8 == 0 for shape in red.shapes for side in shape)
    assert len(red.shapes) == 1 or max(map(max, red.shapes)) <= tile + 2 * 128 + 8


@pytest.mark.parametrize(
    "architecture",
    [
        TWIG,
        Architecture("twig", scale=0.5, depth=4),
        Architecture("unet", "mobilenetv2", scale=0.5, depth=3, decoder_width=0.25),
        Architecture("linknet", "resnet18", scale=0.5, depth=3, decoder_width=0.25),
    ],
    ids=lambda architecture: f"{architecture.head}-{architecture.depth}",
)
def test_tiles_give_the_logits_of_the_whole_photo(architecture):
    model = settled(architecture)
    whole, tiled = (photo_logits(model, architecture, TREE[None], tile=t) for t in (1000, 200))
    assert (tiled - whole).abs().max() < 0.02 * whole.std()


@pytest.mark.parametrize("depth", [3, 4])
@pytest.mark.parametrize(
    ("head", "backbone"),
    [("unetplusplus", "mobilenetv2"), ("manet", "mit_b0"), ("linknet", "mobilenetv3_small")],
)
def test_a_backbone_cut_to_a_depth_is_smaller_and_takes_photos_of_any_size(head, backbone, depth):
    architecture = Architecture(head, backbone, scale=1.0, depth=depth, decoder_width=0.125)
    model = build_model(architecture, pretrained=False)
    model(torch.rand(2, 3, 64, 64)).sum().backward()
    assert all(parameter.grad is not None for parameter in model.parameters())
    assert max(model.encoder.channels) == 2**depth
    for height, width in ((5, 9), (70, 150)):
        logits = photo_logits(model.eval(), architecture, TREE[None, :height, :width])
        assert logits.shape == (1, height, width)


def test_a_network_that_sees_its_whole_input_leaves_no_seam():
    class Mean(nn.Module):
        def forward(self, images):
            return images[:, :1] * 0 + images.mean()

    ramp = np.broadcast_to(np.arange(1024)[:, None] // 4, (1, 256, 1024, 3)).astype(np.uint8)
    logits = photo_logits(Mean(), TWIG, ramp, tile=256)[0, 0]
    assert logits.diff().abs().max() < (logits.max() - logits.min()) / 100


@pytest.mark.parametrize("architecture", [TWIG, Architecture("twig", resolution=128)])
def test_a_large_jpeg_and_its_array_get_the_same_logits(architecture, tmp_path):
    Image.fromarray(cv2.resize(TREE, (2051, 2302))).save(path := tmp_path / "large.jpg")
    model = Predictor(settled(architecture), ModelCard(architecture, 0), 0.5, (architecture.size,))
    np.testing.assert_array_equal(model.logits(path), model.logits(read_photo(path)))


def test_scales_multiply_a_models_own_scale_and_average_its_logits():
    model = Predictor(settled(TWIG), ModelCard(TWIG, 0), 0.5, (0.5,))
    both, shape = model.tuned(scales=[1, 2]), TREE.shape[:2]
    assert both.sizes == (0.5, 1.0)
    alone = [model.tuned(scales=[scale]).logits(TREE, shape) for scale in (1, 2)]
    np.testing.assert_allclose(both.logits(TREE), np.mean(alone, axis=0), atol=1e-5)
    assert model.mask(TREE[:1, :1]).shape == (1, 1)
