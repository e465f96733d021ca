"""Every member and ensemble of a run, side by side."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from cxrstack.data.dataset import Dataset
from cxrstack.evaluation import metrics
from cxrstack.evaluation.intervals import Estimates
from cxrstack.evaluation.metrics import Answers
from cxrstack.stacking.scores import Probabilities, columns
from cxrstack.stacking.selection import Selection
from cxrstack.stacking.thresholds import Measure, threshold_for

USUAL_WISHES: list[tuple[Measure, float]] = [
    ("sensitivity", 0.99),
    ("sensitivity", 0.95),
    ("precision", 0.95),
    ("precision", 0.99),
]


@dataclass(frozen=True)
class Results:
    """`scores` are by split and name. An ensemble's holdout scores are out of fold there, and
    `fitted` has those of the learner that was fitted to all of them.
    """

    dataset: Dataset
    members: list[str]
    selection: Selection
    scores: dict[str, dict[str, Probabilities]]
    fitted: dict[str, Probabilities]

    @property
    def names(self) -> list[str]:
        return list(self.scores["holdout"])

    def answers(self, split: str, name: str) -> Answers:
        threshold = self.selection.threshold if name == self.selection.chosen else None
        return Answers.of(self.dataset.part(split), self.scores[split][name], threshold)

    @cached_property
    def figures(self) -> dict[str, dict[str, dict[str, Any]]]:
        """By name and split."""
        return {
            name: {split: metrics.overall(self.answers(split, name)) for split in self.scores}
            for name in self.names
        }

    def leaderboard(self) -> pd.DataFrame:
        rows = [
            {
                "model": name,
                "kind": "member" if name in self.members else "ensemble",
                "chosen": name == self.selection.chosen,
            }
            | {f"{split}_{key}": value for split in splits for key, value in splits[split].items()}
            for name, splits in self.figures.items()
        ]
        return pd.DataFrame(rows)

    def per_class(self) -> pd.DataFrame:
        tables = {
            name: metrics.per_class(self.answers("test", name)).set_axis(self.dataset.classes)
            for name in self.names
        }
        table = pd.concat(tables, names=["model", "class"]).reset_index()
        return table.assign(specificity=table.pop("specificity"))

    def operating_points(self) -> list[dict[str, Any]]:
        """What thresholds that were chosen on the holdout images give on the test images."""
        if len(self.dataset.classes) > 2:
            return []
        chosen, points = self.selection.chosen, []
        holdout, fitted = self.answers("holdout", chosen), self.fitted[chosen]
        test, scores = self.dataset.part("test"), self.scores["test"][chosen]
        for measure, wanted in USUAL_WISHES:
            threshold = threshold_for(measure, wanted, holdout.labels, holdout.scores, fitted)
            if threshold is not None:
                figures = Estimates(Answers.of(test, scores, threshold)).per_class[1]
                points.append({"measure": measure, "wanted": wanted, "at": threshold} | figures)
        return points

    def predictions(self) -> pd.DataFrame:
        """By image key: the chosen ensemble's answer, then every model's scores."""
        classes, scores, chosen = self.dataset.classes, self.scores["test"], self.selection.chosen
        table: dict[str, Any] = {
            "predicted": [classes[at] for at in self.answers("test", chosen).predicted]
        }
        for prefix, name in [("", chosen), *((f"{name}:", name) for name in self.names)]:
            table |= {
                prefix + column: scores[name][:, at] for at, column in enumerate(columns(classes))
            }
        images = self.dataset.part("test").image
        return pd.DataFrame(table, images)[~images.duplicated().to_numpy()]
