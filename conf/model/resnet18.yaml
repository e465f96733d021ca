defaults: [tuned, _self_]
backbone: resnet18
frozen_blocks: 4
trained_blocks: 2
pooled_blocks: [2, 4]
