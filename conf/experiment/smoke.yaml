# @package _global_
# The smallest real run: one block of a pretrained ResNet-18, trained at 64 px. For checking a setup.
#   cxrstack run experiment=smoke
defaults:
  - /model@models.resnet18: resnet18
  - /meta@meta.mean: mean
  - /meta@meta.logistic: logistic
  - _self_

experiment: smoke
phantom: {patients_per_class: 40, size: 96}
models:
  resnet18: {size: 64, frozen_blocks: 2, trained_blocks: 1, pooled_blocks: [2], epochs: 4, views: 2}
