import pytest

from spaces.candidate import Architecture
from spaces.catalog.backbones import BACKBONES, backbone_name
from spaces.catalog.compatibility import why_not
from spaces.catalog.heads import HEADS, head_name
from spaces.errors import UserError


def test_the_papers_spellings_give_the_canonical_names():
    assert [head_name(head.title) for head in HEADS.values()] == list(HEADS)
    assert [backbone_name(row.title) for row in BACKBONES.values()] == list(BACKBONES)


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("mobilenet_v2", "mobilenetv2"),
        ("tu-convnext_base", "convnext_base"),
        (" RegNetY-002 ", "regnety_002"),
        ("resnet18.tv_in1k", "resnet18.tv_in1k"),
        ("None", "none"),
    ],
)
def test_smp_and_timm_spellings_work(typed, name):
    assert backbone_name(typed) == name


def test_misspelled_head_gets_a_suggestion():
    with pytest.raises(UserError, match="Did you mean 'linknet'"):
        head_name("linknt")


@pytest.mark.parametrize(
    ("architecture", "batch_size", "reason"),
    [
        (Architecture("unet"), 8, "needs a backbone"),
        (Architecture("twig", resolution=64, scale=0.5), 8, "not both"),
        (Architecture("twig", scale=0.5, crop=48, depth=5), 8, "multiple of 32, not 48"),
        (Architecture("unet", "resnet18", scale=0.5, crop=72, depth=4), 8, "multiple of 16"),
        (Architecture("fpn", "resnet18", depth=4), 8, "cannot be cut"),
        (Architecture("unet", "resnet18", depth=6), 8, "depth from 3 to 5"),
        (Architecture("unet", "levit_128s", scale=0.5), 8, "needs a resolution"),
        (Architecture("twig", scale=0.5, crop=16), 1, "batch_size of 2"),
        (Architecture("un1", "resnet18"), 8, "takes no backbone"),
        (Architecture("deeplabv3", "swin_base"), 8, "cannot be dilated"),
        (Architecture("fpn", "resnet18", 80), 8, "multiple of 32"),
        (Architecture("unet", "mit_b0", 80), 8, "multiple of 32"),
        (Architecture("un2", resolution=72), 8, "multiple of 16"),
        (Architecture("fpn", "resnet18", 32), 8, "from 64"),
        (Architecture("exg", resolution=10**6), 8, "to 8192"),
        (Architecture("unet", "resnet18", 64, 0), 8, "decoder_width"),
        (Architecture("unet", "resnet18", 64, float("nan")), 8, "decoder_width"),
        (Architecture("upernet", "resnet18"), 1, "batch_size of 2"),
        (Architecture("unet", "levit_128s", 64), 1, "batch_size of 2"),
    ],
)
def test_what_cannot_work_has_a_reason(architecture, batch_size, reason):
    assert reason in why_not(architecture, batch_size)
