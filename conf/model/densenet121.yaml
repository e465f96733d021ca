defaults: [tuned, _self_]
backbone: densenet121
size: 128
frozen_blocks: 20
trained_blocks: 12
pooled_blocks: [6, 19]
