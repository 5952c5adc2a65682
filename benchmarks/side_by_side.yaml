# The space on which benchmarks.side_by_side races segfront and the stock tools.
extends: small
head: [unet, fpn, deeplabv3plus]
# timm's MobileNetV2, as the rival builds it. `mobilenetv2` has one more layer.
backbone: [mobilenetv3_small, mobilenetv2_100, resnet18]
resolution: [96, 128, 160]
decoder_width: [0.25, 0.5]
epochs: 18
