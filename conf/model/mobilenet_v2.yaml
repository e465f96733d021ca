defaults: [tuned, _self_]
backbone: mobilenet_v2
frozen_blocks: 18
trained_blocks: 5
pooled_blocks: [2, 6, 11, 13]
epochs: 16
optimizer: muon
learning_rate: 3e-3
