# @package _global_
# The default's networks, a ResNet-50, and a MobileNetV3 that is trained from farther forward.
# It takes about four times as long, less what a run of `fast` has trained already.
#   cxrstack run experiment=best
defaults:
  - fast
  - /model@models.deep_mobilenet: mobilenet_v3
  - /model@models.resnet50: resnet50
  - _self_

experiment: best
models:
  deep_mobilenet: {frozen_blocks: 14, trained_blocks: 9, pooled_blocks: [2, 6, 11, 13]}
