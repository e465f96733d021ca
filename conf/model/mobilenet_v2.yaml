defaults: [mobilenet_v3, _self_]
backbone: mobilenet_v2
size: 160
frozen_blocks: 18
trained_blocks: 5
pooled_blocks: [2, 6, 11, 13]
