# @package _global_
# The default: two MobileNets, cut short and trained by Muon. docs/benchmarks.md has its figures.
#   cxrstack run experiment=fast
defaults:
  - /model@models.mobilenet_v3: mobilenet_v3
  - /model@models.mobilenet_v2: mobilenet_v2
  - /meta@meta.mean: mean
  - /meta@meta.logistic: logistic
  - /meta@meta.shallow: shallow
  - /meta@meta.forest: forest
  - _self_

experiment: fast
