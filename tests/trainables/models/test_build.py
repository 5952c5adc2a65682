import pytest
import torch
from segmentation_models_pytorch import create_model

from spaces.candidate import Architecture
from spaces.catalog.backbones import BACKBONES
from spaces.catalog.compatibility import smallest_batch
from spaces.catalog.heads import HEADS
from spaces.errors import UserError
from tests.trainables.models.cases import listed_pairs, tiny, with_slow_marks
from trainables.models.build import build_model, init_output_bias
from trainables.models.meta_device import shapes_only
from trainables.models.network import check_backbone

QUICK = [
    "unet/resnet18", "unetplusplus/mit_b0", "deeplabv3/mobilenetv2", "deeplabv3plus/levit_128s",
    "fpn/efficientnet_b0", "pspnet/mobilenetv3_small", "linknet/mit_b0", "manet/mobilenetv3_small",
    "segformer/mobilenetv3_small", "upernet/mobilenetv3_small", "pspnet/vit_b16",
    "pspnet/densenet121", "un1/none", "un2/none", "un3/none", "un4/none", "segnet/none", "gli/none",
]  # fmt: skip


@pytest.mark.parametrize("architecture", with_slow_marks(listed_pairs(), QUICK))
def test_every_listed_pair_trains_all_its_parameters(architecture):
    model = build_model(architecture, pretrained=False).to(memory_format=torch.channels_last)
    batch = smallest_batch(architecture)
    logits = model(torch.rand(batch, 3, 64, 64).contiguous(memory_format=torch.channels_last))
    assert logits.shape == (batch, 1, 64, 64)
    assert logits.isfinite().all()
    if HEADS[architecture.head].trains:
        logits.square().mean().backward()
    assert all(parameter.grad is not None for parameter in model.parameters())


@pytest.mark.parametrize(
    "architecture",
    with_slow_marks(
        [tiny("unet", name) for name in ("mobilenetv3_small", "levit_128s", "mit_b0", "swin_base")]
        + [tiny("pspnet", "vit_b16"), tiny("un4"), tiny("segnet"), tiny("exg")],
        quick=["unet/levit_128s", "segnet/none", "exg/none"],
    ),
)
def test_networks_take_other_sizes_under_bf16(architecture):
    model = build_model(architecture, pretrained=False)
    with torch.autocast("cpu", torch.bfloat16):
        logits = model(torch.rand(2, 3, 96, 96))
    assert logits.shape == (2, 1, 96, 96)
    assert logits.isfinite().all()


@pytest.mark.parametrize("backbone", [name for name, row in BACKBONES.items() if row.any_size])
def test_unet_over_a_cnn_takes_any_size(backbone):
    with shapes_only():
        model = build_model(tiny("unet", backbone, 50), pretrained=False)
        assert model(torch.zeros(2, 3, 50, 50)).shape == (2, 1, 50, 50)


@pytest.mark.parametrize("head", [name for name, head in HEADS.items() if head.takes_backbone])
def test_width_one_is_the_decoder_that_smp_ships(head):
    with shapes_only():
        ours = build_model(Architecture(head, "resnet18"), pretrained=False)
        theirs = create_model(head, "resnet18", encoder_weights=None)
    assert repr(ours.decoder) == repr(theirs.decoder)
    assert repr(ours.output) == repr(theirs.segmentation_head)


@pytest.mark.parametrize(
    ("head", "params"),
    [
        ("un1", 34_525_121),
        ("un2", 9_506_143),
        ("un3", 12_383_967),
        ("un4", 13_955_371),
        ("segnet", 29_443_075),
    ],
)
def test_crown_networks_have_the_papers_parameter_counts(head, params):
    """Table 7's, less the two running statistics that Keras counts for each BatchNorm channel."""
    with shapes_only():
        model = build_model(Architecture(head), pretrained=False)
    assert sum(parameter.numel() for parameter in model.parameters()) == params


def test_segnet_unpools_as_torch_does():
    model = build_model(tiny("segnet"), pretrained=False).eval()
    images = x = torch.rand(2, 3, 64, 64)
    maxima = []
    for stage in model.down:
        x, indices = torch.nn.functional.max_pool2d(stage(x), 2, return_indices=True)
        maxima.append(indices)
    for stage in model.up:
        x = stage(torch.nn.functional.max_unpool2d(x, maxima.pop(), 2))
    assert torch.equal(model(images), model.output(x))


@pytest.mark.parametrize(("share", "start"), [(0.05, 0.05), (0.8, 0.8), (0.0, 0.01)])
def test_new_model_starts_near_the_foreground_share(share, start):
    torch.manual_seed(0)
    model = build_model(tiny("pspnet", "mobilenetv3_small"), pretrained=False).eval()
    init_output_bias(model, share)
    grey = model.mean.expand(1, 3, 64, 64)
    assert model(grey).sigmoid().mean().item() == pytest.approx(start, rel=0.05)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnet43", "Did you mean 'resnet34'"),
        ("resnet18.imagenet", r"It has: resnet18\.a1_in1k"),
        ("hf-hub:someone/model", "Unknown backbone"),
    ],
)
def test_unknown_backbone_is_refused_with_a_suggestion(name, message):
    with pytest.raises(UserError, match=message):
        check_backbone(name)
