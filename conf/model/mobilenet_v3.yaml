defaults: [tuned, _self_]
backbone: mobilenet_v3
size: 224
frozen_blocks: 20
trained_blocks: 3
pooled_blocks: [2, 6, 11, 13, 19] # odd blocks are wide, and pooling an early one is slow
epochs: 16
optimizer: muon
learning_rate: 3e-3
