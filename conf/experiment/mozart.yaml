# @package _global_
# "MOZART: Ensembling approach for COVID-19 detection using chest X-Ray imagery".
# Published: 99.17%. It takes many hours on a CPU, and resumes if stopped.
#   cxrstack run experiment=mozart data=radiography
defaults:
  - /model@models.inception_v3: mozart
  - /model@models.xception: mozart
  - /model@models.resnet50: mozart
  - /meta@meta.mozart1: shallow
  - /meta@meta.mozart2: shallow
  - _self_

experiment: mozart
# The holdout part has two roles: it chooses the checkpoints, and it fits the meta-learners.
split: {method: exact, balance: undersample_first, holdout: 0.2, test: 0.1}
models:
  inception_v3: {backbone: inception_v3, frozen_blocks: 8} # through mixed7
  xception: {backbone: xception}
  resnet50: {backbone: resnet50}
meta:
  mozart1: {learning_rate: 1e-5, epochs: 600}
  mozart2: {learning_rate: 1e-4, epochs: 300}
select: {by: accuracy}
