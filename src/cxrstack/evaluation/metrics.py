"""The figures of one model on one set of images. One that the images cannot give is NaN."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.metrics import confusion_matrix, roc_auc_score

from cxrstack.stacking.scores import Probabilities
from cxrstack.stacking.thresholds import decide

Labels = NDArray[np.int64]
Flags = NDArray[np.bool_]
PER_CLASS = ["precision", "recall", "specificity", "f1", "auc"]


@dataclass(frozen=True)
class Answers:
    labels: Labels
    groups: NDArray[Any]
    scores: Probabilities
    predicted: Labels

    @classmethod
    def of(cls, rows: pd.DataFrame, scores: Probabilities, threshold: float | None = None) -> Self:
        return cls(rows.label.to_numpy(), rows.group.to_numpy(), scores, decide(scores, threshold))

    def __getitem__(self, rows: Flags) -> Self:
        return type(self)(*(values[rows] for values in vars(self).values()))

    @property
    def right(self) -> Flags:
        return self.predicted == self.labels

    @property
    def class_count(self) -> int:
        return self.scores.shape[1]

    def ratios(self, label: int) -> dict[str, tuple[Flags, Flags]]:
        """The images that count for each of a class's figures, and those that it counts among."""
        true, called = self.labels == label, self.predicted == label
        # Without both, precision is 0 or 1 for any model.
        both_kinds = true.any() and not true.all()
        return {
            "precision": (true & called, called & both_kinds),
            "recall": (true & called, true),
            "specificity": (~true & ~called, ~true),
            "jaccard": (true & called, (true | called) & both_kinds),
        }


def f1_from(jaccard: Any) -> Any:
    return 2 * jaccard / (1 + jaccard)


def confusion(answers: Answers) -> NDArray[np.int64]:
    """True classes down, predicted classes across."""
    return confusion_matrix(answers.labels, answers.predicted, labels=range(answers.class_count))


def per_class(answers: Answers) -> pd.DataFrame:
    rows = []
    for label in range(answers.class_count):
        true = answers.labels == label
        row = {
            name: hits.sum() / among.sum() if among.any() else np.nan
            for name, (hits, among) in answers.ratios(label).items()
        }
        if true.any() and not true.all():
            row["auc"] = roc_auc_score(true, answers.scores[:, label])
            row["precision"] = np.nan_to_num(row["precision"])  # of a class that is never named
        rows.append(row | {"f1": f1_from(row["jaccard"]), "images": true.sum()})
    return pd.DataFrame(rows, columns=[*PER_CLASS, "images"])


def overall(answers: Answers) -> dict[str, Any]:
    """Each of `PER_CLASS` is the positive class's or, past two classes, the mean."""
    table = per_class(answers)[PER_CLASS]
    return {
        "accuracy": float(answers.right.mean()),
        "balanced_accuracy": float(table.recall.mean()),
        **(table.iloc[1] if len(table) == 2 else table.mean()).to_dict(),
        "errors": int((~answers.right).sum()),
        "images": len(answers.labels),
    }
