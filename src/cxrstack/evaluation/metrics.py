"""The figures of one model on one set of images."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support, roc_auc_score

from cxrstack.stacking.scores import Probabilities

Labels = NDArray[np.int64]


def confusion(labels: Labels, scores: Probabilities) -> NDArray[np.int64]:
    """True classes down, predicted classes across."""
    return confusion_matrix(labels, scores.argmax(axis=1), labels=range(scores.shape[1]))


def per_class(labels: Labels, scores: Probabilities) -> pd.DataFrame:
    classes = range(scores.shape[1])
    precision, recall, f1, images = precision_recall_fscore_support(
        labels, scores.argmax(axis=1), labels=classes, zero_division=0
    )
    auc = [roc_auc_score(labels == at, scores[:, at]) for at in classes]
    return pd.DataFrame(
        {"precision": precision, "recall": recall, "f1": f1, "auc": auc, "images": images}
    )


def overall(labels: Labels, scores: Probabilities) -> dict[str, Any]:
    """Precision, recall, F1 and AUC are the positive class's or, past two classes, the mean."""
    table = per_class(labels, scores).drop(columns="images")
    errors = int((scores.argmax(axis=1) != labels).sum())
    return {
        "accuracy": 1 - errors / len(labels),
        "balanced_accuracy": float(table.recall.mean()),
        **(table.iloc[1] if len(table) == 2 else table.mean()).to_dict(),
        "errors": errors,
        "images": len(labels),
    }
