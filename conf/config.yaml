# The defaults. `cxrstack run` starts from params.yaml, and takes from here what you choose by name.
defaults:
  - _self_
  - data: phantom
  - experiment: fast

seed: 0
split: {}
select: {}
report: {}
phantom: {}
