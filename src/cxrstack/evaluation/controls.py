"""Shortcut controls: boosted trees on views of an image that show next to no disease."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cxrstack.data.dataset import Dataset, ImageLoader
from cxrstack.parallel import prefetch
from cxrstack.stacking.scores import Probabilities

MOST_FITTED = 10_000  # images of the training part, shared evenly among the classes
GRID, FRAME_CELLS = 32, 2
BINS = 63


def histogram(image: Image.Image) -> NDArray[Any]:
    counts = np.reshape(image.histogram(), (64, -1)).sum(axis=1)
    return counts / counts.sum()


def outer_frame(image: Image.Image) -> NDArray[Any]:
    inner = np.ones((GRID - 2 * FRAME_CELLS,) * 2, bool)
    return _shrunk(image, GRID)[~np.pad(inner, FRAME_CELLS)]


def thumbnail(image: Image.Image) -> NDArray[Any]:
    return _shrunk(image, 8).ravel()


CONTROLS: dict[str, Callable[[Image.Image], NDArray[Any]]] = {
    view.__name__: view for view in (histogram, outer_frame, thumbnail)
}


def score_controls(dataset: Dataset, load: ImageLoader) -> dict[str, Probabilities]:
    """Each is fitted to the training part, and scores the test part."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import KBinsDiscretizer

    def views(key: str) -> list[NDArray[Any]]:
        image = load(key)
        return [view(image) for view in CONTROLS.values()]

    train = dataset.part("train").groupby("label").head(MOST_FITTED // len(dataset.classes))
    seen = zip(*prefetch(views, [*train.image, *dataset.part("test").image]), strict=True)
    trees = HistGradientBoostingClassifier(
        min_samples_leaf=int(np.clip(len(train) // 20, 2, 20)),
        max_bins=BINS,
        class_weight="balanced",
        early_stopping=False,
        random_state=0,
    )
    # With class weights, the trees' own binning takes three times as long as growing them.
    model = make_pipeline(KBinsDiscretizer(BINS, encode="ordinal"), trees)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # on a constant column
        return {
            name: model.fit(rows[: len(train)], train.label).predict_proba(rows[len(train) :])
            for name, rows in zip(CONTROLS, map(np.stack, seen), strict=True)
        }


def _shrunk(image: Image.Image, side: int) -> NDArray[np.uint8]:
    return np.asarray(image.resize((side, side), Image.Resampling.BOX))
