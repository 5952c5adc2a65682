extends: demo
dice_weight: {low: 0.4, high: 0.9}
batch_size: 2
families:
  crops: {head: twig, scale: [0.5, 1], crop: 16, depth: 2, decoder_width: 0.25, optimizer: muon, steps: 96}
  index: {head: exg, resolution: 32}
