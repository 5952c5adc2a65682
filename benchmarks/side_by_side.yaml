# The space on which benchmarks.side_by_side races segfront and the stock tools.
extends: small
head: [unet, fpn, deeplabv3plus]
backbone: [mobilenetv3_small, mobilenetv2, resnet18]
resolution: [96, 128, 160]
decoder_width: [0.25, 0.5]
epochs: 18
