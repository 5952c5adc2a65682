format_version: 2
versions: {segfront: 0.1.0, torch: 2.14.1, timm: 1.1.0, segmentation-models-pytorch: 0.6.0,
  ray: 2.61.0, optuna: 5.1.0, fvcore: 0.1.5.post20221221}
objectives: [iou, ts_iou, cpr, gflops]
metrics: {iou: max, dice: max, precision: max, recall: max, ts_iou: max, cpr: max,
  boundary_f1: max, skeleton_similarity: max, cl_dice: max, component_error: min}
thin_width: 5
eval_size: native
settings: {sampler: pareto, max_gflops: null, seed: 0, folds: null, keep_models: front,
  halving: true, trials: 4, time: null}
space:
  pretrained: false
  loss: bce_dice
  dice_weight: {low: 0.4, high: 0.9, log: false}
  topology_loss: none
  topology_weight: 0.5
  learning_rate: 0.01
  weight_decay: 0.0001
  schedule: cosine
  batch_size: 2
  patience: 20
  augment: true
  multi_scale: false
  families:
    crops:
      head: twig
      backbone: [mobilenetv3_small, mobilenetv2]
      decoder_width: 0.25
      scale: [0.5, 1.0]
      crop: 16
      depth: 2
      optimizer: muon
      steps: 96
    index:
      head: exg
      backbone: [mobilenetv3_small, mobilenetv2]
      resolution: 32
      decoder_width: [0.25, 0.5]
      optimizer: adamw
      epochs: 16
space_reasons: []
data:
  fingerprint: 8be48cfc39cc5d07273d863170c31da9
  pairs: 10
  demo: false
  reading:
    foreground: []
    ignore: []
    by_index: false
    threshold: 1
    clean_values: []
  notes: ['Masks hold 0 (89.7%), 255 (10.3%). Reading: foreground is everything but
      black (0).', 'Split: 6 train, 2 val, 2 test (seed 0).']
