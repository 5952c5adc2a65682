"""The backbones that have a short name. Any other name is taken to be one of timm's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from spaces.candidate import NO_BACKBONE
from spaces.names import find


@dataclass(frozen=True)
class Backbone:
    title: str
    family: str
    params_m: float  # Millions of parameters, roughly, without the classifier.
    source: str = ""  # timm's name and weights tag; for MiT, smp's name.
    options: Mapping[str, Any] = field(default_factory=dict)  # For `timm.create_model`.
    dilates: bool = True  # It can give its deep stages at stride 8 or 16, as DeepLab needs.
    any_size: bool = False  # Under U-Net, the resolution need not be a multiple of 32.
    tested: bool = True  # It is known to fit every head, and to use all its parameters.
    factory: Callable[[bool], Any] | None = None  # Set for a user's own backbone.


def _cnn(title: str, family: str, params_m: float, source: str, dilates: bool = True) -> Backbone:
    return Backbone(title, family, params_m, source, dilates=dilates, any_size=True)


# The weights tags are pinned, so that a new timm release cannot change what a run starts from.
BACKBONES = {
    "mobilenetv3_small": _cnn(
        "MobileNetV3-Small", "mobilenet", 0.9, "mobilenetv3_small_100.lamb_in1k"
    ),
    "mobilenetv2": _cnn("MobileNetV2", "mobilenet", 2.2, "mobilenetv2_100.ra_in1k"),
    "efficientnet_b0": _cnn("EfficientNet-B0", "efficientnet", 3.6, "efficientnet_b0.ra_in1k"),
    "resnet18": _cnn("ResNet18", "resnet", 11.2, "resnet18.a1_in1k"),
    "resnet34": _cnn("ResNet34", "resnet", 21.3, "resnet34.a1_in1k"),
    "resnet50": _cnn("ResNet50", "resnet", 23.5, "resnet50.a1_in1k"),
    "densenet121": _cnn("DenseNet121", "densenet", 7.0, "densenet121.ra_in1k", dilates=False),
    "convnext_base": Backbone("ConvNeXt-Base", "convnext", 87.6, "convnext_base.fb_in22k_ft_in1k"),
    "vit_b16": Backbone(
        "ViT-B/16",
        "vit",
        86.6,
        "vit_base_patch16_224.augreg2_in21k_ft_in1k",
        {"dynamic_img_size": True},
    ),
    "swin_base": Backbone(
        "Swin-Base",
        "swin",
        86.7,
        "swin_base_patch4_window7_224.ms_in22k_ft_in1k",
        {"strict_img_size": False},
        dilates=False,
    ),
    "levit_128s": Backbone("LeViT-128s", "levit", 7.0, "levit_128s.fb_dist_in1k"),
    **{
        f"mit_b{size}": Backbone(f"MiT-B{size}", "mit", params_m, f"mit_b{size}")
        for size, params_m in enumerate([3.3, 13.2, 24.2, 44.1, 60.8, 81.4])
    },
}


def backbone_name(text: str) -> str:
    """The table's name for `text`, or else `text` as timm would spell it."""
    name = text.strip().lower().removeprefix("tu-")  # smp's prefix for timm's models.
    model, dot, tag = name.partition(".")
    return find(name, [*BACKBONES, NO_BACKBONE]) or model.replace("-", "_") + dot + tag


def backbone_row(name: str) -> Backbone:
    """The table's row, or what can be assumed of a timm name without importing timm."""
    family = "levit" if name.startswith("levit_") and "_conv_" not in name else "timm"
    return BACKBONES.get(name) or Backbone(name, family, 0.0, name, tested=False)
