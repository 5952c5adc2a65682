# The networks, losses and vegetation indices of Jodas et al., "Deep Learning Semantic
# Segmentation Models for Detecting the Tree Crown Foliage", VISAPP 2023.
head: [un1, un2, un3, un4, segnet, exg, exgr, vari, ndi, gli]
resolution: 224
loss: [log_cosh_dice, dice, bce]
optimizer: adam
learning_rate: 1e-4
weight_decay: 0
schedule: constant
epochs: 1000
patience: 20
augment: false
options:
  sampler: grid
  objective: [iou, gflops]
  eval_size: trial
  threshold: 0.5
  split: [0.7, 0.15, 0.15]
