# Each stage depends on the code that it runs.
# `cxrstack init` makes `code` a link to the package.
vars:
  - code: src/cxrstack

stages:
  phantom:
    cmd: python stages/phantom.py
    deps:
      - stages/phantom.py
      - ${code}/data/phantom.py
      - ${code}/data/images/perturbations.py
    params: [phantom, data.path]
    outs: [artifacts/phantom]

  ingest:
    cmd: python stages/ingest.py
    deps:
      - ${data.path}
      - ${data.watched}
      - stages/ingest.py
      - ${code}/data/images
      - ${code}/data/ingest.py
      - ${code}/data/sources
    params: [data]
    outs: [artifacts/ingested.json]

  balance:
    cmd: python stages/balance.py
    deps:
      - artifacts/ingested.json
      - stages/balance.py
      - ${code}/data/audit
      - ${code}/data/dataset.py
      - ${code}/data/images
      - ${code}/data/ingest.py
      - ${code}/data/sources
      - ${code}/data/splits
    params: [data, split]
    outs:
      - artifacts/dataset.json
      - artifacts/split.csv
      - artifacts/local/audit.json
      - artifacts/local/audit.html

  train:
    foreach: ${models}
    do:
      cmd: python stages/train.py ${key}
      deps:
        - artifacts/dataset.json
        - stages/train.py
        - ${code}/data/dataset.py
        - ${code}/data/images
        - ${code}/networks
        - ${code}/training
      params: [seed, "models.${key}"]
      outs: ["artifacts/networks/${key}"]

  predict:
    foreach: ${models}
    do:
      cmd: python stages/predict.py ${key} holdout
      deps: &scoring
        - artifacts/dataset.json
        - artifacts/networks/${key}
        - stages/predict.py
        - ${code}/data/dataset.py
        - ${code}/data/images
        - ${code}/networks
        - ${code}/stacking/scores.py
      params: ["models.${key}"]
      outs: ["artifacts/scores/holdout/${key}", "artifacts/features/holdout/${key}"]

  meta:
    foreach: ${meta}
    do:
      cmd: python stages/meta.py ${key}
      deps:
        - artifacts/dataset.json
        - artifacts/scores/holdout
        - stages/meta.py
        - ${code}/data/dataset.py
        - ${code}/stacking
        - ${code}/training/history.py
      params: [seed, models, select.folds, "meta.${key}"]
      outs: ["artifacts/meta/${key}"]

  select:
    cmd: python stages/choose.py
    deps:
      - artifacts/dataset.json
      - artifacts/scores/holdout
      - artifacts/meta
      - stages/choose.py
      - ${code}/data/dataset.py
      - ${code}/stacking
    params: [meta, select]
    outs: [artifacts/selection.json]

  familiar:
    cmd: python stages/familiar.py
    deps:
      - artifacts/dataset.json
      - artifacts/networks
      - artifacts/scores/holdout
      - artifacts/features/holdout
      - stages/familiar.py
      - ${code}/inference/familiarity.py
    params: [models]
    outs: [artifacts/familiar.safetensors]

  # A sweep stops above this line: nothing there scores a test image.
  test:
    foreach: ${models}
    do:
      cmd: python stages/predict.py ${key} test
      deps: *scoring
      params: ["models.${key}"]
      outs: ["artifacts/scores/test/${key}", "artifacts/features/test/${key}"]

  controls:
    cmd: python stages/controls.py
    deps:
      - artifacts/dataset.json
      - stages/controls.py
      - ${code}/evaluation/controls.py
    outs: [artifacts/controls]

  probe:
    cmd: python stages/probe.py
    deps:
      - artifacts/ingested.json
      - artifacts/dataset.json
      - artifacts/networks
      - artifacts/scores/test
      - artifacts/meta
      - artifacts/selection.json
      - artifacts/familiar.safetensors
      - stages/probe.py
      - ${code}/evaluation/gallery.html
      - ${code}/evaluation/gallery.py
      - ${code}/evaluation/probes.py
      - ${code}/inference/heat.py
      - ${code}/inference/predictor.py
      - ${code}/pages.py
      - ${code}/pipeline/assembling.py
      - ${code}/stacking/thresholds.py
    params: [models, report.sample]
    outs: [artifacts/probes, artifacts/local/gallery.html]

  evaluate:
    cmd: python stages/evaluate.py
    deps:
      - artifacts/dataset.json
      - artifacts/split.csv
      - artifacts/local/audit.json
      - artifacts/networks
      - artifacts/scores
      - artifacts/features/test
      - artifacts/meta
      - artifacts/selection.json
      - artifacts/familiar.safetensors
      - artifacts/controls
      - artifacts/probes
      - stages/evaluate.py
      - ${code}/config.py
      - ${code}/evaluation
      - ${code}/inference/familiarity.py
      - ${code}/pages.py
      - ${code}/pipeline/gathering.py
      - ${code}/spreadsheet.py
      - ${code}/stacking
    params: [experiment, seed, data, split, models, meta, select, report]
    outs:
      - artifacts/report.html
      - artifacts/predictions.csv
      - artifacts/leaderboard.csv
      - artifacts/per_class.csv
      - artifacts/curves.csv
      - artifacts/plots
      - artifacts/paper
    metrics:
      - metrics.json: {cache: false}

  package:
    cmd: python stages/package.py
    deps:
      - artifacts/dataset.json
      - artifacts/networks
      - artifacts/meta
      - artifacts/selection.json
      - artifacts/familiar.safetensors
      - artifacts/report.html
      - metrics.json
      - stages/package.py
      - ${code}/evaluation/summary.py
      - ${code}/inference/folder.py
      - ${code}/pipeline/assembling.py
    params: [models, data.preparation]
    outs: [artifacts/model]

plots:
  - artifacts/plots
  - Confusion matrix:
      template: confusion
      x: {artifacts/predictions.csv: label}
      y: {artifacts/predictions.csv: predicted}
