"""Operating points: from class probabilities to a label."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cxrstack.stacking.scores import Probabilities

Measure = Literal["sensitivity", "precision"]


def decide(scores: Probabilities, threshold: float | None = None) -> NDArray[np.int64]:
    """The likeliest class or, with a threshold, the positive one where its score reaches that."""
    return scores.argmax(axis=1) if threshold is None else (scores[:, 1] >= threshold).astype(int)


def threshold_for(
    measure: Measure,
    wanted: float,
    labels: NDArray[np.int64],
    out_of_fold: Probabilities,
    fitted: Probabilities,
) -> float | None:
    """Of those that reach `wanted` on both sets of holdout scores, the best by the other measure.

    The fitted learner's own scores flatter it. Those out of fold are other fits', and may rise to
    heights that it never reaches.
    """
    levels = np.unique([out_of_fold[:, 1], fitted[:, 1]])
    thresholds = np.r_[levels[0], (levels[:-1] + levels[1:]) / 2]
    honest, own = (_figures(labels, each[:, 1], thresholds) for each in (out_of_fold, fitted))
    reached = np.flatnonzero(np.minimum(honest[measure], own[measure]) >= wanted)
    if not len(reached):
        return None
    other = honest["sensitivity" if measure == "precision" else "precision"][reached]
    return float(thresholds[reached[other == other.max()][-1]])


def _figures(
    labels: NDArray[np.int64], scores: Probabilities, thresholds: Probabilities
) -> dict[Measure, Probabilities]:
    false, true = (
        (labels == label).sum() - np.searchsorted(np.sort(scores[labels == label]), thresholds)
        for label in (0, 1)
    )
    return {"sensitivity": true / labels.sum(), "precision": true / (true + false).clip(1)}
