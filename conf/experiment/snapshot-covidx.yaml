# @package _global_
# Banerjee et al., "COVID-19 chest X-ray detection through blending ensemble of CNN snapshots".
# Published on COVIDx: 94.55%. It takes most of a day on a CPU, and resumes if stopped.
#   cxrstack run experiment=snapshot-covidx data.path=<the folder with COVIDx's lists and images>
defaults:
  - /model@models.densenet201: snapshots
  - /meta@meta.forest: forest
  - _self_

experiment: snapshot-covidx
# A published test list takes the place of `test`. The rest is cut 8 : 2, unless the
# release has a validation list, which is then the holdout part.
split: {method: exact, balance: none, holdout: 0.18, test: 0.1}
meta:
  forest: {trees: 900, max_depth: 4, min_split: 5, min_leaf: 1}
select: {by: accuracy}
