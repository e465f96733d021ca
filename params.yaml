# What `dvc repro` builds. Edit it by hand, or with `cxrstack run key=value`.
# docs/settings.md describes every setting.
experiment: fast
seed: 0
data:
  path: artifacts/phantom
  images: null
  watched: artifacts/phantom
  kaggle: null
  classes: null
  rename: {}
  finding: null
  positive: null
  draw: {}
  columns:
    path: null
    label: null
    patient: null
    source: null
    split: null
    mask: null
  patients:
  - table
  - header
  - folder
  carry: []
  unreadable: stop
  preparation:
    max_side: 320
    lungs: whole
split:
  seed: 0
  method: stable
  checkpoint: 0.0
  holdout: 0.2
  test: 0.1
  balance: weights
  test_fold: null
  test_source: null
models:
  mobilenet_v3:
    backbone: mobilenet_v3
    weights: huggingface
    weights_hash: null
    size: 224
    fit: stretch
    frozen_blocks: 20
    trained_blocks: 3
    pooled_blocks:
    - 2
    - 6
    - 11
    - 13
    - 19
    head:
    - units: null
      batch_norm: true
      dropout: 0.0
    epochs: 16
    batch_size: 16
    optimizer: muon
    learning_rate: 0.003
    momentum: 0.9
    schedule:
      name: one_cycle
      warm_up: 0.25
    keep: last
    augmentation:
      acquisition_noise: true
      rotation: 0.0
      shear: 0.0
      zoom: 0.0
      flip: false
    views: 20
    revisit: 0.2
    precision: auto
  mobilenet_v2:
    backbone: mobilenet_v2
    weights: huggingface
    weights_hash: null
    size: 160
    fit: stretch
    frozen_blocks: 18
    trained_blocks: 5
    pooled_blocks:
    - 2
    - 6
    - 11
    - 13
    head:
    - units: null
      batch_norm: true
      dropout: 0.0
    epochs: 16
    batch_size: 16
    optimizer: muon
    learning_rate: 0.003
    momentum: 0.9
    schedule:
      name: one_cycle
      warm_up: 0.25
    keep: last
    augmentation:
      acquisition_noise: true
      rotation: 0.0
      shear: 0.0
      zoom: 0.0
      flip: false
    views: 20
    revisit: 0.2
    precision: auto
meta:
  mean:
    learner: mean
    of: logits
  logistic:
    learner: logistic
    penalty: 1.0
  shallow:
    learner: shallow
    units:
    - 64
    - 32
    dropout: 0.1
    learning_rate: 0.001
    epochs: 40
    batch_size: 32
    validation: 0.2
  forest:
    learner: forest
    trees: 100
    max_depth: null
    min_split: 2
    min_leaf: 1
select:
  folds: 5
  by: balanced_accuracy
  sensitivity: null
  precision: null
report:
  prevalence:
  - 0.01
  - 0.05
  - 0.2
  sample: 300
phantom:
  seed: 0
  classes: 2
  patients_per_class: 50
  images_per_patient: 1
  size: 192
  twins: 0.03
  marker: false
