"""Every member and ensemble of a run, side by side."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from cxrstack.data.dataset import Dataset
from cxrstack.evaluation import metrics
from cxrstack.stacking.scores import Probabilities, columns


@dataclass(frozen=True)
class Results:
    dataset: Dataset
    members: list[str]
    chosen: str
    scores: dict[
        str, dict[str, Probabilities]
    ]  # by split and name; an ensemble's holdout scores are out of fold

    @property
    def names(self) -> list[str]:
        return list(self.scores["test"])

    def labels(self, split: str) -> metrics.Labels:
        return self.dataset.part(split).label.to_numpy()

    @cached_property
    def figures(self) -> dict[str, dict[str, dict[str, Any]]]:
        """By name and split."""
        return {
            name: {
                split: metrics.overall(self.labels(split), each[name])
                for split, each in self.scores.items()
            }
            for name in self.names
        }

    def headline(self) -> dict[str, Any]:
        """The content of metrics.json."""
        rows, classes = self.dataset.rows, self.dataset.classes
        test = rows.split == "test"
        return self.figures[self.chosen] | {
            "ensemble": self.chosen,
            "data": {
                "synthetic": self.dataset.synthetic,
                "positive_class": classes[1] if len(classes) == 2 else None,
                "leaked_test_images": int(rows.group[test].isin(rows.group[~test]).sum()),
            },
        }

    def leaderboard(self) -> pd.DataFrame:
        rows = [
            {
                "model": name,
                "kind": "member" if name in self.members else "ensemble",
                "chosen": name == self.chosen,
            }
            | {f"{split}_{key}": value for split in splits for key, value in splits[split].items()}
            for name, splits in self.figures.items()
        ]
        return pd.DataFrame(rows)

    def per_class(self) -> pd.DataFrame:
        tables = {
            name: metrics.per_class(self.labels("test"), scores).set_axis(self.dataset.classes)
            for name, scores in self.scores["test"].items()
        }
        return pd.concat(tables, names=["model", "class"]).reset_index()

    def predictions(self) -> pd.DataFrame:
        """By image key: the chosen ensemble's answer, then every model's scores."""
        classes, scores = self.dataset.classes, self.scores["test"]
        table: dict[str, Any] = {
            "predicted": [classes[at] for at in scores[self.chosen].argmax(axis=1)]
        }
        for prefix, name in [("", self.chosen), *((f"{name}:", name) for name in self.names)]:
            table |= {
                prefix + column: scores[name][:, at] for at, column in enumerate(columns(classes))
            }
        images = self.dataset.part("test").image
        return pd.DataFrame(table, images)[~images.duplicated().to_numpy()]
