# Tiny networks from scratch: a few minutes on two cores, with no download.
head: [unet, linknet, fpn]
backbone: [mobilenetv3_small, mobilenetv2]
resolution: [64, 96, 128]
decoder_width: [0.25, 0.5]
dice_weight: [0.5, 0.8]
learning_rate: 1e-2
epochs: 16
pretrained: false
options:
  trials: 16
