# The 22 models x 3 resolutions of "Performance Evaluation of Deep Learning for Tree Branch
# Segmentation in Autonomous Forestry Systems", with its recipe and protocol.
head: [unet, unetplusplus, deeplabv3, deeplabv3plus, fpn, pspnet, linknet, manet]
backbone: [resnet34, resnet50, mobilenetv2, densenet121, efficientnet_b0, convnext_base,
           vit_b16, swin_base, levit_128s, mit_b0, mit_b1, mit_b2, mit_b3, mit_b4, mit_b5]
pairs: [unet/resnet34, unetplusplus/resnet34, deeplabv3/resnet34, deeplabv3plus/resnet34,
        fpn/resnet34, pspnet/resnet34, linknet/resnet34, manet/resnet34,
        unet/resnet50, unet/mobilenetv2, unet/densenet121, unet/efficientnet_b0,
        unet/convnext_base, unet/vit_b16, unet/swin_base, unet/levit_128s,
        unet/mit_b0, unet/mit_b1, unet/mit_b2, unet/mit_b3, unet/mit_b4, unet/mit_b5]
resolution: [256, 512, 1024]
dice_weight: 0.7
learning_rate: 1e-3
weight_decay: 1e-4
epochs: 200
pretrained: true
options:
  sampler: grid
  eval_size: trial
  threshold: 0.5
  thin_width: 5
  prefer_stratify_by: '^(.*?)_branch'
  metrics: [opened_iou, component_count_ratio, boundary_iou, skeleton_iou]
