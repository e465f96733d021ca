"""Fit one meta-learner to the holdout scores, and score it out of fold."""

import numpy as np

from cxrstack.config import Config
from cxrstack.data.dataset import Dataset
from cxrstack.files import digest, write_json
from cxrstack.pipeline import artifacts
from cxrstack.pipeline.stage import run_stage
from cxrstack.stacking.ensemble import Ensemble
from cxrstack.stacking.learner import Examples
from cxrstack.stacking.scores import write_scores
from cxrstack.stacking.selection import fit, out_of_fold


def main(config: Config, name: str) -> None:
    learner, folder = config.meta[name], artifacts.META / name
    dataset = Dataset.load(artifacts.DATASET)
    holdout = dataset.part("holdout")
    members = artifacts.member_scores(config, dataset, "holdout")
    scores = np.stack(list(members.values()), axis=1)
    examples = Examples(
        scores, holdout.label.to_numpy(), holdout.group.factorize()[0], dataset.weights(holdout)
    )

    fitted = fit(learner, examples, config.seed)
    Ensemble(learner, list(members), fitted.state).save(folder)
    unseen = out_of_fold(learner, examples, config.select.folds, config.seed)
    write_scores(folder / artifacts.OUT_OF_FOLD, holdout.image, unseen, dataset.classes)
    key = digest(name, dict(learner), config.seed, dataset.hash, scores.tolist(), unseen.tolist())
    write_json(folder / artifacts.TRAINING, {"key": key, "history": fitted.history})


run_stage(main)
