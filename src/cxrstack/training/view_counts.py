"""How many views each training image would use.

Hard images are visited most, so they get the most views. A linear probe on the frozen front says
which they are. It depends on no rate or seed, so a sweep finds every view computed already.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq

from cxrstack.training.sampling import PLAIN_EVERY, revisited
from cxrstack.training.settings import ModelSettings

FALL_OFF = 0.6  # an image's visits, as a power of its rank from hard to easy
FEWEST_VIEWS = 2
PENALTY_PER_IMAGE = 0.05


def view_counts(
    labels: NDArray[np.int64], settings: ModelSettings, features: Callable[[], NDArray[np.float32]]
) -> NDArray[np.int64]:
    """`features` gives the front's pooled output for each image, and is called only if need be."""
    count, later_epochs = len(labels), settings.epochs - 1
    revisits = np.full(count, float(later_epochs))
    if later_epochs and revisited(count, settings) < count:
        ranks = 1 + _margins(features(), labels).argsort(kind="stable").argsort()
        shape, total = ranks**-FALL_OFF, later_epochs * revisited(count, settings)
        scale = brentq(lambda by: np.minimum(by * shape, revisits).sum() - total, 0, 1e9)
        revisits = np.minimum(scale * shape, revisits)
    augmented = np.rint((1 + revisits) * (1 - 1 / PLAIN_EVERY)).astype(np.int64)
    return (1 + augmented).clip(FEWEST_VIEWS)


def _margins(features: NDArray[np.float32], labels: NDArray[np.int64]) -> NDArray[np.float64]:
    """How far the probe puts each image's own class ahead of the next."""
    from sklearn.linear_model import Ridge
    from sklearn.preprocessing import StandardScaler

    own = np.eye(labels.max() + 1, dtype=bool)[labels]
    scaled = StandardScaler(copy=False).fit_transform(features)
    scores = Ridge(PENALTY_PER_IMAGE * len(labels)).fit(scaled, own).predict(scaled)
    return scores[own] - np.where(own, -np.inf, scores).max(axis=1)
