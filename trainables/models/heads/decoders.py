"""smp's decoders with its default channels, scaled by `decoder_width`."""

from segmentation_models_pytorch.base import SegmentationHead, initialization
from segmentation_models_pytorch.decoders.deeplabv3.decoder import (
    DeepLabV3Decoder,
    DeepLabV3PlusDecoder,
)
from segmentation_models_pytorch.decoders.fpn.decoder import FPNDecoder
from segmentation_models_pytorch.decoders.linknet.decoder import LinknetDecoder
from segmentation_models_pytorch.decoders.manet.decoder import MAnetDecoder
from segmentation_models_pytorch.decoders.pspnet.decoder import PSPDecoder
from segmentation_models_pytorch.decoders.segformer.decoder import SegformerDecoder
from segmentation_models_pytorch.decoders.unet.decoder import UnetDecoder
from segmentation_models_pytorch.decoders.unetplusplus.decoder import UnetPlusPlusDecoder
from segmentation_models_pytorch.decoders.upernet.decoder import UPerNetDecoder
from torch import nn

from trainables.models.width import scaled

ATROUS_RATES = (12, 24, 36)
U_SHAPED = {"unet": UnetDecoder, "unetplusplus": UnetPlusPlusDecoder, "manet": MAnetDecoder}


def build_decoder(head: str, channels: list[int], width: float) -> tuple[nn.Module, nn.Module]:
    """The decoder for maps of these channels at strides 1, 2, 4..., and its output layer."""
    out, kernel, stride, depth = scaled(256, width), 1, 4, len(channels) - 1
    match head:
        case "unet" | "unetplusplus" | "manet":
            widths = [scaled(c, width) for c in (256, 128, 64, 32, 16)[-depth:]]
            decoder = U_SHAPED[head](channels, widths, depth)
            out, kernel, stride = widths[-1], 3, 1
        case "deeplabv3":
            decoder, stride = DeepLabV3Decoder(channels[-1], out, ATROUS_RATES, False, 0.5), 8
        case "deeplabv3plus":
            decoder = DeepLabV3PlusDecoder(channels, 5, out, ATROUS_RATES, 16, True, 0.5)
        case "fpn":
            pyramid, out = out, scaled(128, width, multiple=32)  # Its GroupNorm has 32 groups.
            decoder = FPNDecoder(channels, 5, pyramid, out)
        case "pspnet":
            out, kernel, stride = scaled(512, width), 3, 8
            decoder = PSPDecoder(channels, out_channels=out)
        case "linknet":
            # Its blocks are added to the backbone's maps, so only the last one's width is free.
            out, stride = scaled(32, width), 1
            decoder = LinknetDecoder(channels, out, depth)
        case "segformer":
            decoder = SegformerDecoder(channels, 5, out)
        case "upernet":
            decoder = UPerNetDecoder(channels, 5, out)
    output = SegmentationHead(out, 1, kernel_size=kernel, upsampling=stride)
    if not head.startswith("deeplab"):  # smp leaves DeepLab with torch's initial weights.
        initialization.initialize_decoder(decoder)
        initialization.initialize_head(output)
    return decoder, output
