extends: demo
head: [un2, exg]
resolution: 32
decoder_width: 0.02
dice_weight: {low: 0.4, high: 0.9}
batch_size: 1
epochs: 12
backbone: [mobilenetv3_small, mobilenetv2]
learning_rate: 1e-2
