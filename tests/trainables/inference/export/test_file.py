import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from skimage import data
from torch import nn

from benchmarks.export import five_lines, product_gflops
from spaces.candidate import Architecture
from spaces.catalog.heads import HEADS
from spaces.errors import SegfrontError, UserError
from tests.trainables.models.cases import tiny, with_slow_marks
from trainables.inference.export.check import agreement
from trainables.inference.export.int8 import Windows
from trainables.inference.export.model import OnnxModel
from trainables.inference.export.whole_photo import Form
from trainables.inference.predictor import Predictor
from trainables.models.build import build_model
from trainables.models.cost.flops import count
from trainables.models.saved import ModelCard

PHOTO = np.ascontiguousarray(data.astronaut()[:301, 100:330])
SHAPE = PHOTO.shape[:2]
TWIG = Architecture("twig", scale=0.35, depth=3, decoder_width=0.5)
SQUARE_TWIG = replace(TWIG, scale=None, resolution=32)
ONE_OF_EACH_FAMILY = (
    "mobilenetv3_small", "mobilenetv2", "efficientnet_b0", "densenet121", "convnext_base",
    "vit_b16", "swin_base", "levit_128s", "mit_b0",
)  # fmt: skip
# At 96 pixels the pyramid poolings do not divide evenly, which is the hard case for ONNX.
SQUARES = [
    *(tiny(name, "resnet18" if h.takes_backbone else "none", 96) for name, h in HEADS.items()),
    *(tiny("unet", backbone, 96) for backbone in ONE_OF_EACH_FAMILY),
]
SCALED = [
    replace(each, resolution=None, scale=0.5) for each in SQUARES if each.backbone != "levit_128s"
]


def predictor_of(architecture, module=None, **card):
    """An untrained network whose logits vary, at a threshold that halves the photo."""
    torch.manual_seed(0)
    module = module or build_model(architecture, pretrained=False)
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            layer.momentum = 1.0
            nn.init.uniform_(layer.weight, 0.5, 1)
    small = PHOTO[:288:3, :192:2]
    with torch.no_grad():
        module(torch.tensor(np.array([small, small[::-1], 255 - small])).permute(0, 3, 1, 2) / 255)
    own = Predictor(module.eval(), ModelCard(architecture, 7, **card), 0.5, (architecture.size,))
    return own.to("cpu").tuned(threshold=float(np.median(own.probabilities(PHOTO))))


@pytest.fixture(scope="module")
def twig():
    return predictor_of(TWIG, intensity={"integer": (0.0, 4095.0)})


@pytest.fixture(scope="module")
def plain(twig):
    return OnnxModel.convert(twig, Form(SHAPE), PHOTO)


@pytest.mark.parametrize(
    "architecture",
    with_slow_marks(SQUARES, ["segnet/none"]) + with_slow_marks(SCALED, ["exg/none"]),
)
def test_every_family_gives_predicts_masks_for_photos_as_they_are(architecture):
    predictor = predictor_of(architecture)
    model = OnnxModel.convert(predictor, Form(SHAPE), PHOTO)
    written = onnx.load_from_string(model.graph)
    onnx.checker.check_model(written, full_check=True)
    assert written.ir_version <= 8 and not model.form.fixed
    # An untrained network makes much of one level. Blocks of 2 are resized without rounding.
    for shape in ((96, 96), (160, 121)) if architecture.scale else ((96, 96),):
        photo = PHOTO[: shape[0], : shape[1]].repeat(2, 0).repeat(2, 1)
        mask = five_lines(model.graph, photo) > predictor.threshold
        assert agreement(mask, predictor.mask(photo)) > 0.99


@pytest.mark.parametrize("square", [False, True])
def test_a_plain_file_gives_predicts_logits_at_any_size(plain, square):
    model = OnnxModel.convert(predictor_of(SQUARE_TWIG), Form(SHAPE), PHOTO) if square else plain
    assert model.opset == 11
    for photo in (PHOTO, data.astronaut(), PHOTO[:70], PHOTO[:9, :20], PHOTO[:1, :1]):
        (logits,) = model.session.run(["logits"], {"image": model.form.image(photo)})
        assert np.abs(logits[0, 0] - model.predictor.logits(photo)).mean() < 3e-3


@pytest.mark.parametrize("zoom", [1, 1 / 0.35, 4])
def test_a_file_for_bytes_gives_predicts_mask_at_a_zoom(twig, zoom, monkeypatch):
    monkeypatch.setattr("trainables.inference.export.whole_photo.BAND_PIXELS", 30_000)
    zoomed = twig.tuned(zoom=zoom, threshold=twig.threshold)
    model = OnnxModel.convert(zoomed, Form(SHAPE, uint8=True), PHOTO)
    for photo in (PHOTO, PHOTO[:77]):
        (mask,) = model.session.run(None, {"image": photo})
        assert mask.dtype == np.uint8 and set(np.unique(mask)) == {0, 255}
        assert agreement(mask > 0, zoomed.mask(photo)) > 0.99
    assert (agreement(mask > 0, twig.mask(photo)) > 0.9) == (zoom == 1)


@pytest.mark.parametrize(("architecture", "uint8"), [(TWIG, False), (SQUARE_TWIG, True)])
def test_a_file_of_one_size_has_no_free_shape_and_the_stated_flops(architecture, uint8):
    model = OnnxModel.convert(
        predictor_of(architecture), Form(SHAPE, fixed=True, uint8=uint8), PHOTO
    )
    written = onnx.shape_inference.infer_shapes(onnx.load_from_string(model.graph))
    values = (*written.graph.input, *written.graph.value_info, *written.graph.output)
    assert all(side.dim_value for v in values for side in v.type.tensor_type.shape.dim)
    assert not {"Shape", "Range"} & {node.op_type for node in written.graph.node}
    assert [(own.domain, own.version) for own in written.opset_import] == [
        ("", 14 if uint8 else 11)
    ]
    # The rest is BatchNorm, which the file has folded into its convolutions, and enlarging.
    assert 0.85 < product_gflops(model.graph) / count(architecture, SHAPE).gflops <= 1
    assert model.iou_with_predict(PHOTO) > 0.99


def test_int8_holds_every_convolution_and_none_of_the_resizing(twig):
    model = OnnxModel.convert(twig, Form(SHAPE, int8=True), PHOTO).in_int8([PHOTO, PHOTO[:99]])
    written = onnx.load_from_string(model.graph)
    onnx.checker.check_model(written)
    makers = {name: node.op_type for node in written.graph.node for name in node.output}
    for kind, quantised in (("Conv", True), ("MatMul", False)):
        nodes = [node for node in written.graph.node if node.op_type == kind]
        assert {makers.get(node.input[1]) == "DequantizeLinear" for node in nodes} == {quantised}
    assert written.ir_version <= 8 and model.iou_with_predict(PHOTO) > 0.8
    signed = (own for own in written.graph.initializer if own.data_type == onnx.TensorProto.INT8)
    largest = max(np.abs(onnx.numpy_helper.to_array(own).astype(int)).max() for own in signed)
    assert 0 < 2 * 255 * largest < 2**15  # Two products fit the 16 bits in which AVX2 adds them.


@pytest.mark.parametrize(("zoom", "shape"), [(1, (100, 100)), (1, (400, 400)), (2, (64, 48))])
def test_a_run_photo_goes_through_a_file_of_another_size_in_pieces(twig, zoom, shape):
    windows = Windows(PHOTO, twig.tuned(zoom=zoom), Form(shape, fixed=True))
    assert {piece.shape[:2] for piece in windows.pieces} == {shape}
    mask = windows.mask(lambda piece: piece[..., 0] > 128)
    assert agreement(mask, PHOTO[..., 0] > 128) > (0.999 if zoom == 1 else 0.95)


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info >= (3, 13), reason="onnxruntime 1.17 has no wheel for it")
def test_onnxruntime_1_17_runs_each_form(twig, tmp_path):
    install = ["pip", "install", "--target", tmp_path, "--no-deps"]
    subprocess.run([sys.executable, "-m", *install, "onnxruntime==1.17.1", "numpy<2"], check=True)
    program = """import numpy as np, onnxruntime
assert onnxruntime.__version__ == "1.17.1"
session = onnxruntime.InferenceSession("model.onnx")
np.save("out.npy", session.run(None, {"image": np.load("image.npy")})[0])"""
    index = predictor_of(tiny("exg"))
    for predictor, form in (
        (twig, Form(SHAPE)),
        (twig, Form(SHAPE, uint8=True, int8=True)),
        (twig, Form(SHAPE, fixed=True, int8=True)),
        (index, Form(SHAPE, fixed=True, uint8=True)),
    ):
        model = OnnxModel.convert(predictor, form, PHOTO)
        model = model.in_int8([PHOTO]) if form.int8 else model
        model.write(tmp_path / "model.onnx", {})
        np.save(tmp_path / "image.npy", form.image(PHOTO))
        subprocess.run([sys.executable, "-c", program], check=True, cwd=tmp_path)
        mask = np.load(tmp_path / "out.npy").squeeze() > predictor.threshold
        assert agreement(mask, model.mask(PHOTO)) > (0.9 if form.int8 else 0.999)


class Drifting(nn.Module):
    def forward(self, images):
        return images[:, :1] + (0.1 if torch.onnx.is_in_onnx_export() else 0)


class OfOneSize(nn.Module):
    def forward(self, images):
        return images[:, :1] * int(images.shape[2]) / 100


class Unheard(nn.Module):
    def forward(self, images):
        return (images[:, :1] + 1).lgamma()


@pytest.mark.parametrize("uint8", [False, True])
def test_a_graph_that_disagrees_with_pytorch_is_refused(uint8):
    with pytest.raises(SegfrontError, match="differs from PyTorch's"):
        OnnxModel.convert(predictor_of(TWIG, Drifting()), Form(SHAPE, uint8=uint8), PHOTO)


def test_a_network_that_onnx_cannot_hold_is_refused_by_name():
    with pytest.raises(UserError, match=r"twig with backbone none cannot be exported.*lgamma"):
        OnnxModel.convert(predictor_of(TWIG, Unheard()), Form(SHAPE), PHOTO)


def test_a_network_that_is_traced_for_one_size_gives_a_file_that_takes_no_other(caplog):
    with caplog.at_level("INFO"):
        model = OnnxModel.convert(predictor_of(TWIG, OfOneSize()), Form(SHAPE), PHOTO)
    assert model.session.get_inputs()[0].shape == [1, 3, *SHAPE]
    assert "takes only photos of 230x301" in caplog.text


def test_a_file_holds_its_settings_and_no_path_of_this_machine(twig, plain, tmp_path):
    plain.write(tmp_path / "a.onnx", {})
    facts = onnxruntime.InferenceSession(tmp_path / "a.onnx").get_modelmeta().custom_metadata_map
    assert (facts["integer_black"], facts["integer_white"]) == ("0.0", "4095.0")
    assert (float(facts["threshold"]), facts["photo_size"]) == (twig.threshold, "230x301")
    assert b"trainables" not in (tmp_path / "a.onnx").read_bytes()


def test_only_an_unchanged_export_is_replaced(plain, tmp_path):
    path = tmp_path / "a.onnx"
    plain.write(path, {})
    plain.write(path, {"second": 1})
    edited = path.read_bytes().replace(b"second", b"edited")
    for content in (edited, b"mine", b""):
        path.write_bytes(content)
        with pytest.raises(UserError, match="would overwrite"):
            plain.write(path, {})
        assert path.read_bytes() == content
