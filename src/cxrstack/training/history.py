"""One row of figures for each epoch, for networks and neural meta-learners alike."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

History = list[dict[str, float]]
VALIDATION_LOSS = "validation_loss"


def losses(logits: NDArray[Any], labels: NDArray[Any]) -> NDArray[Any]:
    return np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(labels)), labels]


def figures(
    part: str, logits: NDArray[Any], labels: NDArray[Any], weights: NDArray[Any]
) -> dict[str, float]:
    """In NumPy: scikit-learn's checks would take longer than a shallow network's epoch."""
    count = logits.shape[1]
    cells = labels * count + logits.argmax(axis=1)
    confusion = np.bincount(cells, minlength=count**2).reshape(count, count)
    hits = confusion.diagonal()
    reported = slice(1, None) if count == 2 else slice(None)  # the positive class, or the mean
    values = {
        "loss": np.average(losses(logits, labels), weights=weights),
        "accuracy": hits.sum() / len(labels),
        "precision": (hits / confusion.sum(axis=0).clip(1))[reported].mean(),
        "recall": (hits / confusion.sum(axis=1).clip(1))[reported].mean(),
    }
    return {f"{part}_{name}": float(value) for name, value in values.items()}
