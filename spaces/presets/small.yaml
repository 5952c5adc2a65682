# Mobile-sized networks that a CPU can train.
head: [unet, unetplusplus, linknet, fpn, deeplabv3plus]
backbone: [mobilenetv3_small, mobilenetv2, efficientnet_b0, resnet18]
resolution: [96, 128, 192, 256]
decoder_width: [0.25, 0.5, 1.0]
dice_weight: {low: 0.3, high: 1.0}
learning_rate: {low: 1e-3, high: 6e-3, log: true}
epochs: 24
pretrained: true
options:
  trials: 16
