# @package _global_
# Banerjee et al., "COVID-19 chest X-ray detection through blending ensemble of CNN snapshots".
# Published on Chowdhury's set: 98.13%. It takes hours on a CPU, and resumes if stopped.
#   cxrstack run experiment=snapshot-chowdhury data=chowdhury
defaults:
  - /model@models.densenet201: snapshots
  - /meta@meta.forest: forest
  - _self_

experiment: snapshot-chowdhury
split: {method: exact, balance: none, holdout: 0.267, test: 0.11} # 89 : 11, then 7 : 3
meta:
  forest: {trees: 750, max_depth: null, min_split: 2}
select: {by: accuracy}
