"""The heads: decoders over a backbone, whole networks, and vegetation indices."""

from dataclasses import dataclass

from spaces.names import lookup


@dataclass(frozen=True)
class Head:
    title: str
    takes_backbone: bool = True
    trains: bool = True
    multiple: int = 32  # The sides of its input are multiples of this,
    smallest: int = 32  # and at least this.
    reads: tuple[int, ...] = (2, 4, 8, 16, 32)  # The strides of the backbone's maps that it uses.
    output_stride: int = 32  # Stages past this stride are dilated instead of strided.
    pools_globally: bool = False  # It has a BatchNorm over a 1x1 map.
    depths: range = range(0)  # The numbers of levels that it can be given.
    operations: int = 0  # For an index: the arithmetic of its formula, per pixel.

    @property
    def deepest(self) -> int:
        return self.reads[-1]


def _index(title: str, operations: int) -> Head:
    return Head(title, takes_backbone=False, trains=False, multiple=1, operations=operations)


_CUTS = range(3, 6)

HEADS = {
    "twig": Head(
        "Twig",
        takes_backbone=False,
        multiple=16,
        smallest=16,
        reads=(2, 4, 8, 16),
        depths=range(2, 8),
    ),
    "unet": Head("U-Net", depths=_CUTS),
    "unetplusplus": Head("U-Net++", depths=_CUTS),
    "deeplabv3": Head("DeepLabV3", reads=(32,), output_stride=8, pools_globally=True),
    "deeplabv3plus": Head("DeepLabV3+", reads=(4, 32), output_stride=16, pools_globally=True),
    "fpn": Head("FPN", reads=(4, 8, 16, 32), smallest=64),  # Its GroupNorm fails on a 1x1 map.
    "pspnet": Head("PSPNet", reads=(8,)),
    "linknet": Head("LinkNet", depths=_CUTS),
    "manet": Head("MAnet", depths=_CUTS),
    "segformer": Head("SegFormer"),
    "upernet": Head("UPerNet", reads=(4, 8, 16, 32), pools_globally=True),
    "un1": Head("UN1", takes_backbone=False, multiple=16),
    "un2": Head("UN2", takes_backbone=False, multiple=16),
    "un3": Head("UN3", takes_backbone=False, multiple=16),
    "un4": Head("UN4", takes_backbone=False, multiple=16),
    "segnet": Head("SegNet", takes_backbone=False),
    "exg": _index("ExG", 6),
    "exgr": _index("ExGR", 7),
    "vari": _index("VARI", 4),
    "ndi": _index("NDI", 3),
    "gli": _index("GLI", 7),
}


def head_name(text: str) -> str:
    """The canonical name of a head, however it is spelled."""
    return lookup("head", text, HEADS)
