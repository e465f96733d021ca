"""Choose among meta-learners by scores on holdout images that each was not fitted to."""

import warnings
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from cxrstack.settings import Settings
from cxrstack.stacking.learner import Examples, Fit, Learner
from cxrstack.stacking.scores import Probabilities


class SelectSettings(Settings):
    folds: int = Field(default=5, ge=2, le=100)
    by: Literal["balanced_accuracy", "accuracy"] = "balanced_accuracy"


def fit(learner: Learner, examples: Examples, seed: int) -> Fit:
    """A class that a fold lacks gets one example of next to no weight, to keep its column."""
    absent = np.setdiff1d(np.arange(examples.scores.shape[-1]), examples.labels)
    if len(absent):
        examples = examples[np.r_[np.arange(len(examples.labels)), np.zeros_like(absent)]]
        examples.labels[-len(absent) :], examples.weights[-len(absent) :] = absent, 1e-9
    return learner.fit(examples, seed)


def out_of_fold(learner: Learner, examples: Examples, folds: int, seed: int) -> Probabilities:
    """The folds follow from the split alone, so learners and runs are compared on the same ones."""
    from sklearn.model_selection import StratifiedGroupKFold

    most = min(len(set(examples.groups)), np.bincount(examples.labels).max())
    splitter = StratifiedGroupKFold(min(folds, most), shuffle=True, random_state=0)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # on a very small class
        parts = list(splitter.split(examples.scores, examples.labels, examples.groups))
    scores = np.empty_like(examples.scores[:, 0])
    for fitted, held in parts:
        if len(held):
            state = fit(learner, examples[fitted], seed).state
            scores[held] = learner.predict(state, examples.scores[held])
    return scores


def choose(
    learners: dict[str, Learner],
    scores: dict[str, Probabilities],
    labels: NDArray[np.int64],
    settings: SelectSettings,
) -> str:
    """The best by out-of-fold `scores`. A tie goes to the simpler, then to the first by name."""
    weights = 1 / np.bincount(labels)[labels] if settings.by == "balanced_accuracy" else None

    def rank(name: str) -> tuple[float, int, str]:
        score = np.average(scores[name].argmax(axis=1) == labels, weights=weights)
        return -round(float(score), 12), learners[name].complexity, name

    return min(learners, key=rank)
