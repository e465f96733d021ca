# @package _global_
defaults:
  - /model@models.resnet50: resnet50
  - /model@models.densenet121: densenet121
  - /meta@meta.mean: mean
  - /meta@meta.logistic: logistic
  - /meta@meta.shallow: shallow
  - /meta@meta.forest: forest
  - _self_

experiment: fast
