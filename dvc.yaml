# Each stage depends on the code that it runs. `code` is the package's folder, wherever that is.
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
    outs: [artifacts/dataset.json, artifacts/split.csv, artifacts/local]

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
      cmd: python stages/predict.py ${key}
      deps:
        - artifacts/dataset.json
        - artifacts/networks/${key}
        - stages/predict.py
        - ${code}/data/dataset.py
        - ${code}/data/images
        - ${code}/networks
        - ${code}/stacking/scores.py
      params: ["models.${key}"]
      outs:
        - artifacts/scores/holdout/${key}
        - artifacts/scores/test/${key}
        - artifacts/features/${key}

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
      - artifacts/meta
      - stages/choose.py
      - ${code}/data/dataset.py
      - ${code}/stacking
    params: [meta, select]
    outs: [artifacts/selection.json]

  evaluate:
    cmd: python stages/evaluate.py
    deps:
      - artifacts/dataset.json
      - artifacts/split.csv
      - artifacts/networks
      - artifacts/scores
      - artifacts/meta
      - artifacts/selection.json
      - stages/evaluate.py
      - ${code}/data/dataset.py
      - ${code}/evaluation
      - ${code}/stacking
    params: [experiment, models, meta]
    outs:
      - artifacts/predictions.csv
      - artifacts/leaderboard.csv
      - artifacts/per_class.csv
      - artifacts/curves.csv
      - artifacts/plots
    metrics:
      - metrics.json: {cache: false}

  package:
    cmd: python stages/package.py
    deps:
      - artifacts/dataset.json
      - artifacts/networks
      - artifacts/meta
      - metrics.json
      - stages/package.py
      - ${code}/data/dataset.py
      - ${code}/evaluation/summary.py
      - ${code}/inference/folder.py
      - ${code}/stacking
    params: [models, data.preparation]
    outs: [artifacts/model]

plots:
  - artifacts/plots
  - Confusion matrix:
      template: confusion
      x: {artifacts/predictions.csv: label}
      y: {artifacts/predictions.csv: predicted}
