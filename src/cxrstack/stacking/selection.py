"""Choose among meta-learners by scores on holdout images that each was not fitted to."""

import warnings
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from cxrstack.errors import UserError
from cxrstack.settings import Settings
from cxrstack.stacking.learner import Examples, Fit, Learner
from cxrstack.stacking.scores import Probabilities
from cxrstack.stacking.thresholds import Measure, threshold_for


class SelectSettings(Settings):
    folds: int = Field(default=5, ge=2, le=100)
    by: Literal["balanced_accuracy", "accuracy"] = "balanced_accuracy"
    sensitivity: float | None = Field(default=None, gt=0, le=1)
    precision: float | None = Field(default=None, gt=0, le=1)

    @model_validator(mode="after")
    def _one_wish(self) -> Self:
        if self.sensitivity and self.precision:
            raise ValueError("one threshold serves one wish: set sensitivity or precision to null")
        return self

    def score(self, labels: NDArray[np.int64], scores: Probabilities) -> float:
        weights = 1 / np.bincount(labels)[labels] if self.by == "balanced_accuracy" else None
        return round(float(np.average(scores.argmax(axis=1) == labels, weights=weights)), 12)


@dataclass(frozen=True)
class Selection:
    chosen: str
    best_member: str
    threshold: float | None = None  # on the positive class's score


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

    def rank(name: str) -> tuple[float, int, str]:
        return -settings.score(labels, scores[name]), learners[name].complexity, name

    return min(learners, key=rank)


def select(
    learners: dict[str, Learner],
    scores: dict[str, Probabilities],
    fitted: dict[str, Probabilities],
    labels: NDArray[np.int64],
    settings: SelectSettings,
) -> Selection:
    """On the holdout part. A learner's `scores` are out of fold, and `fitted` has its own."""
    chosen = choose(learners, scores, labels, settings)
    members = sorted(scores.keys() - learners.keys())
    best = max(members, key=lambda member: settings.score(labels, scores[member]))
    measure: Measure = "precision" if settings.precision else "sensitivity"
    if not (wanted := settings.precision or settings.sensitivity):
        return Selection(chosen, best)
    if scores[chosen].shape[1] > 2:
        raise UserError(
            f"select.{measure} needs two classes: set it to null, or merge classes with "
            "data.rename."
        )
    threshold = threshold_for(measure, wanted, labels, scores[chosen], fitted[chosen])
    if threshold is None:
        raise UserError(
            f"No threshold gives a {measure} of {wanted} on the holdout images: lower "
            f"select.{measure}."
        )
    return Selection(chosen, best, threshold)
