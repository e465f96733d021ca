defaults: [tuned, _self_]
backbone: densenet121
frozen_blocks: 20
trained_blocks: 8
pooled_blocks: [6, 19]
