import importlib.util

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from skimage import data
from torch import nn

from spaces.candidate import Architecture
from spaces.catalog.heads import HEADS
from spaces.errors import SegfrontError, UserError
from tests.trainables.inference.test_tiles import TREE, settled
from tests.trainables.models.cases import tiny, with_slow_marks
from trainables.inference.export import export_onnx
from trainables.inference.predictor import Predictor
from trainables.models.build import build_model
from trainables.models.saved import ModelCard

# At 96 pixels the pyramid poolings do not divide evenly, which is the hard case for ONNX.
SQUARE = cv2.resize(data.astronaut(), (96, 96), interpolation=cv2.INTER_AREA)
CARD = ModelCard(tiny("un1", resolution=96), trial_id=7)
ONE_OF_EACH_FAMILY = (
    "mobilenetv3_small", "mobilenetv2", "efficientnet_b0", "densenet121", "convnext_base",
    "vit_b16", "swin_base", "levit_128s", "mit_b0",
)  # fmt: skip
ARCHITECTURES = [
    *(
        tiny(name, "resnet18" if head.takes_backbone else "none", 96)
        for name, head in HEADS.items()
    ),
    *(tiny("unet", backbone, 96) for backbone in ONE_OF_EACH_FAMILY),
]


@pytest.mark.parametrize(
    "architecture", with_slow_marks(ARCHITECTURES, ["segnet/none", "exg/none"])
)
def test_every_head_and_backbone_family_agrees_with_pytorch(architecture, tmp_path):
    torch.manual_seed(0)
    model = build_model(architecture, pretrained=False)
    # With its initial statistics and zeroed gains, a new network would give almost flat logits.
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            layer.momentum = 1.0
            nn.init.uniform_(layer.weight, 0.5, 1)
    photos = torch.tensor(np.array([SQUARE, SQUARE[::-1], 255 - SQUARE])).permute(0, 3, 1, 2) / 255
    with torch.no_grad():
        model(photos)
        assert model.eval()(photos[:1]).std() > 0.01
    result = export_onnx(model, ModelCard(architecture, 0), SQUARE, tmp_path / "model.onnx")
    assert result.largest_difference < 0.01
    onnx.checker.check_model(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    "architecture",
    [
        Architecture("twig", scale=0.35, depth=3, decoder_width=0.5),
        Architecture("unet", "mobilenetv2", scale=0.35, depth=3, decoder_width=0.25),
    ],
    ids=["twig", "unet"],
)
def test_a_file_with_a_scale_gives_predicts_logits_for_photos_of_any_size(architecture, tmp_path):
    model, card = settled(architecture), ModelCard(architecture, 0)
    assert export_onnx(model, card, SQUARE, tmp_path / "model.onnx").input_size == "any"
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    scale = float(session.get_modelmeta().custom_metadata_map["scale"])
    for photo in (TREE, TREE[:100, :457], TREE[:9, :20]):
        height, width = photo.shape[:2]
        size = round(width * scale), round(height * scale)
        small = cv2.resize(photo, size, interpolation=cv2.INTER_AREA)
        (logits,) = session.run(
            ["logits"], {"image": small.transpose(2, 0, 1)[None] / np.float32(255)}
        )
        expected = Predictor(model, card, 0.5, (scale,)).logits(photo)
        np.testing.assert_allclose(cv2.resize(logits[0, 0], (width, height)), expected, atol=2e-3)


def test_a_network_that_is_traced_for_one_size_gives_a_file_that_takes_no_other(tmp_path):
    architecture = Architecture("pspnet", "resnet18", scale=1.0, decoder_width=0.125)
    card, path = ModelCard(architecture, 0), tmp_path / "model.onnx"
    assert export_onnx(settled(architecture), card, SQUARE[:70], path).input_size == "96x70"
    assert onnxruntime.InferenceSession(path).get_inputs()[0].shape == [1, 3, 70, 96]


class Drifting(nn.Module):
    def forward(self, images):
        return images[:, :1] + (0.01 if torch.onnx.is_in_onnx_export() else 0)


class Branching(nn.Module):
    def forward(self, images):
        return images[:, :1] if images.mean() > 0.1 else images[:, 1:2]


def test_file_that_disagrees_is_not_written(tmp_path):
    with pytest.raises(SegfrontError, match=r"differs from PyTorch's at 100\.0%"):
        export_onnx(Drifting(), CARD, SQUARE, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_network_that_cannot_be_exported_is_refused_by_name(tmp_path):
    with pytest.raises(UserError, match=r"un1 with backbone none cannot be exported.*data-dep"):
        export_onnx(Branching(), CARD, SQUARE, tmp_path / "model.onnx")


def test_missing_extra_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(UserError, match="pip install onnx"):
        export_onnx(Drifting(), CARD, SQUARE, tmp_path / "model.onnx")


def test_the_range_of_deep_photos_goes_with_the_file(tmp_path):
    import onnx

    architecture = tiny("exg", "none", 96)
    card = ModelCard(architecture, 0, intensity={"integer": (0.0, 4095.0)})
    export_onnx(build_model(architecture, pretrained=False), card, SQUARE, tmp_path / "a.onnx")
    facts = {entry.key: entry.value for entry in onnx.load(tmp_path / "a.onnx").metadata_props}
    assert (facts["integer_black"], facts["integer_white"]) == ("0.0", "4095.0")
