import pytest
import torch
from torch import nn

from spaces.catalog.backbones import backbone_name
from spaces.errors import UserError
from tests.trainables.models.cases import tiny
from trainables.models.build import build_model
from trainables.models.cost.flops import count
from trainables.models.network import add_backbone, fetch_weights


class Stairs(nn.Module):
    def __init__(self, pretrained=False, channels=8):
        super().__init__()
        self.steps = nn.ModuleList(nn.Conv2d(c, channels, 3, 2, 1) for c in [3] + [channels] * 4)
        self.classifier = nn.Linear(channels, 1000)

    def forward(self, x):
        return [x := step(x) for step in self.steps]


@pytest.mark.parametrize(
    ("head", "backbone"),
    [
        ("deeplabv3plus", "regnety_002"),
        ("linknet", "convnext_atto"),
        ("pspnet", "vit_small_patch14_dinov2"),
        ("pspnet", "swin_tiny_patch4_window7_224"),
        ("fpn", "stairs"),
        ("pspnet", "stairs"),
    ],
)
def test_backbones_outside_the_table_train_what_they_count(head, backbone):
    add_backbone("stairs", Stairs)
    model = build_model(tiny(head, backbone), pretrained=False)
    logits = model(torch.rand(2, 3, 96, 96))
    logits.mean().backward()
    assert logits.shape == (2, 1, 96, 96)
    assert all(p.requires_grad == (p.grad is not None) for p in model.parameters())
    trained = sum(p.numel() for p in model.parameters() if p.requires_grad)
    assert count(tiny(head, backbone)).params == trained


@pytest.mark.parametrize(
    ("head", "backbone", "reason"),
    [
        ("deeplabv3", "efficientvit_b0", "has to be dilated"),
        ("unet", "levit_conv_128s", r"strides \[16, 32, 64\]"),
    ],
)
def test_timm_backbone_that_does_not_fit_is_refused_with_the_reason(head, backbone, reason):
    with pytest.raises(UserError, match=reason):
        count(tiny(head, backbone))


def test_own_backbone_is_found_by_any_spelling_and_told_of_pretraining():
    asked = []
    add_backbone("My-Stairs", lambda pretrained: asked.append(pretrained) or Stairs())
    fetch_weights(backbone_name("mystairs"))
    assert asked == [True]


def test_edited_own_backbone_is_counted_again():
    add_backbone("stairs", Stairs)
    narrow = count(tiny("unet", "stairs"))
    add_backbone("stairs", lambda pretrained: Stairs(channels=32))
    assert count(tiny("unet", "stairs")).gflops > narrow.gflops


def test_own_backbone_that_reads_values_is_counted_the_same():
    class Peeking(Stairs):
        def forward(self, x):
            return super().forward(x if x.isfinite().all() else x.nan_to_num())

    add_backbone("stairs", Stairs)
    add_backbone("peeking", Peeking)
    assert count(tiny("unet", "peeking")).gflops == count(tiny("unet", "stairs")).gflops


def test_matrix_operator_that_fvcore_skips_is_an_error():
    class Mixing(Stairs):
        def forward(self, x):
            *maps, last = super().forward(x)
            return [*maps, torch.baddbmm(last[0], last[0], last[0])[None]]

    add_backbone("mixing", Mixing)
    with pytest.raises(UserError, match="cannot count the FLOPs of aten::baddbmm"):
        count(tiny("unet", "mixing"))


def test_own_backbone_without_a_pyramid_is_refused():
    add_backbone("flat", lambda pretrained: nn.Conv2d(3, 8, 1))
    with pytest.raises(UserError, match=r"must return a list.*gave a Tensor"):
        count(tiny("unet", "flat"))


def test_own_backbone_cannot_replace_a_shipped_one():
    with pytest.raises(UserError, match="is taken"):
        add_backbone("ResNet-18", Stairs)
