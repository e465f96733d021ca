"""Tell an image that is unlike the training images.

Its strangeness is its Mahalanobis distance from the nearest class, in one member's pooled features,
plus how unsure the members are of it. Distance alone catches a photograph or an inverted film, but
few radiographs from another hospital: those lie only a little farther out, between the classes.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from cxrstack.stacking.ensemble import save_arrays
from cxrstack.stacking.learner import logits
from cxrstack.stacking.scores import Probabilities

Array = NDArray[Any]
DECLINED = 0.03  # of the images that are like the holdout images
DOUBT_WEIGHT = 1.8
FITTED_IMAGES, INVERTED_IMAGES = 1500, 64
INVERSION_SHARE = 0.005  # of a usual image's squared distance lies along the way to inverted films


@dataclass(frozen=True)
class Familiarity:
    whitening: Array  # features to a space in which each class's spread is round, but for one axis
    centres: Array  # of the classes, in that space
    weights: Array  # of distance and doubt
    usual_doubt: Array  # being surer than this earns nothing: networks are sure of nonsense too
    limit: Array

    @classmethod
    def fit(
        cls,
        train: Array,
        labels: Array,
        inverted: Array,
        holdout: Array,
        scores: dict[str, Probabilities],
    ) -> Self:
        """From the features of training images, upright and inverted, and the holdout images'."""
        from sklearn.covariance import ledoit_wolf

        spread = train.std(axis=0, dtype=float)
        spread += 0.01 * spread.mean() + 1e-9
        centres = np.stack([train[labels == label].mean(axis=0) for label in np.unique(labels)])
        residuals = (train - centres[np.unique(labels, return_inverse=True)[1]]) / spread
        covariance = ledoit_wolf(residuals, assume_centered=True)[0] + 1e-3 * np.eye(len(spread))
        whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T / spread[:, None]
        # Inverting is the commonest slip in an export, and some networks hardly notice it.
        way = (inverted.mean(axis=0) - train.mean(axis=0)) @ whitening
        way *= np.sqrt(INVERSION_SHARE * len(way)) / (np.linalg.norm(way) + 1e-9)
        whitening = np.column_stack([whitening, whitening @ way]).astype(np.float32)

        doubts, unset = _doubt(scores), np.zeros(1)
        rough = cls(whitening, centres @ whitening, unset, np.median(doubts, keepdims=True), unset)
        spreads = np.array([rough._distance(holdout).std(), doubts.std()]).clip(0.01)
        scaled = replace(rough, weights=np.array([1, DOUBT_WEIGHT]) / spreads)
        return replace(scaled, limit=np.array([_limit(scaled.strangeness(holdout, scores))]))

    def strangeness(self, features: Array, scores: dict[str, Probabilities]) -> Array:
        parts = self._distance(features), np.maximum(_doubt(scores), self.usual_doubt)
        return self.weights @ np.stack(parts)

    def declines(self, features: dict[str, Array], scores: dict[str, Probabilities]) -> Array:
        """From every member's features and scores."""
        return ~(self.strangeness(features[watching_member(features)], scores) <= self.limit)

    def save(self, path: Path) -> None:
        save_arrays(path, vars(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(**load_file(path))

    def _distance(self, features: Array) -> Array:
        offsets = (features @ self.whitening)[:, None] - self.centres
        return np.log1p(np.square(offsets).sum(axis=2).min(axis=1), dtype=float)


def watching_member(features: dict[str, Array]) -> str:
    """The one whose features are used: it has the most, and of snapshots it is the last."""
    return max(reversed(features), key=lambda member: features[member].shape[1])


def _doubt(scores: dict[str, Probabilities]) -> Array:
    """It falls as the members' mean logit puts one class ahead of the next."""
    ranked = np.sort(np.mean([logits(each) for each in scores.values()], axis=0), axis=1)
    return ranked[:, -2] - ranked[:, -1]


def _limit(strangeness: Array) -> float:
    """That a new image of the same kind exceeds with the chance `DECLINED`."""
    from scipy.stats import t

    count = len(strangeness)
    if (rank := int(np.ceil((count + 1) * (1 - DECLINED)))) <= count:
        return np.sort(strangeness)[rank - 1]
    # Too few images to read it off, so it is a normal distribution's.
    reach = t.ppf(1 - DECLINED, count - 1) * strangeness.std(ddof=1) * np.sqrt(1 + 1 / count)
    return max(strangeness.max(), strangeness.mean() + reach)
