# The branch paper's models and recipe, and what lies around and beyond them. For GPUs.
head: [unet, unetplusplus, deeplabv3, deeplabv3plus, fpn, pspnet, linknet, manet, segformer, upernet]
backbone: [mobilenetv3_small, mobilenetv2, efficientnet_b0, resnet18, resnet34, resnet50,
           densenet121, convnext_base, vit_b16, swin_base, levit_128s,
           mit_b0, mit_b1, mit_b2, mit_b3, mit_b4, mit_b5]
resolution: [256, 384, 512, 768, 1024]
decoder_width: [0.25, 0.5, 1.0]
dice_weight: {low: 0.3, high: 1.0}
topology_loss: [none, cl_dice, skeleton_recall]
topology_weight: {low: 0.1, high: 1.0}
learning_rate: {low: 5e-5, high: 3e-3, log: true}
multi_scale: [false, true]
epochs: 80
pretrained: true
options:
  trials: 120
