defaults: [tuned, _self_]
backbone: resnet50
frozen_blocks: 8
trained_blocks: 2
pooled_blocks: [3, 7]
