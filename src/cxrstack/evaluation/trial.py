"""All that is known of each test image, in one table, so that the folds of a run can be pooled."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from cxrstack.evaluation.controls import CONTROLS
from cxrstack.evaluation.intervals import Estimate, Estimates, share
from cxrstack.evaluation.metrics import Answers, Flags
from cxrstack.evaluation.pairing import Comparison
from cxrstack.evaluation.probes import COVERED, STABILITY_CHECKS
from cxrstack.evaluation.results import Results
from cxrstack.stacking.scores import Probabilities
from cxrstack.stacking.thresholds import decide

ENSEMBLE, BEST_MEMBER = "ensemble", "best_member"


@dataclass(frozen=True)
class Trial:
    """A probe's scores are NaN for the images outside its sample."""

    classes: list[str]
    rows: pd.DataFrame  # label, group, source, carried columns, predicted, declined, changed:*
    scores: dict[str, Probabilities]
    names: dict[str, str]  # of the ensemble and of the best member
    covered_by: str

    @classmethod
    def of(
        cls,
        results: Results,
        described: pd.DataFrame,
        checks: dict[str, Probabilities],
        declined: Flags,
        covered_by: str,
    ) -> Self:
        """`checks` are the controls' and the probes' scores. Rows are in the data set's order."""
        selection = results.selection
        names = {ENSEMBLE: selection.chosen, BEST_MEMBER: selection.best_member}
        predicted = results.answers("test", selection.chosen).predicted
        rows = results.dataset.part("test").assign(
            **described.filter(regex="^(source$|carried:)"), predicted=predicted, declined=declined
        )
        for name in STABILITY_CHECKS:
            changed = decide(checks[name], selection.threshold) != predicted
            rows[f"changed:{name}"] = np.where(np.isnan(checks[name][:, 0]), np.nan, changed)
        scores = {role: results.scores["test"][name] for role, name in names.items()}
        return cls(results.dataset.classes, rows, scores | checks, names, covered_by)

    @classmethod
    def pooled(cls, folds: list[Self]) -> Self:
        def each(values: list[str]) -> str:
            return " or ".join(dict.fromkeys(values))

        first = folds[0]
        return cls(
            first.classes,
            pd.concat([fold.rows for fold in folds], ignore_index=True),
            {name: np.vstack([fold.scores[name] for fold in folds]) for name in first.scores},
            {role: each([fold.names[role] for fold in folds]) for role in first.names},
            each([fold.covered_by for fold in folds]),
        )

    @cached_property
    def answers(self) -> Answers:
        return replace(self._answers(ENSEMBLE), predicted=self.rows.predicted.to_numpy())

    @cached_property
    def estimates(self) -> Estimates:
        return Estimates(self.answers)

    @cached_property
    def against_best_member(self) -> Comparison:
        """Both name their likeliest class: a threshold trades accuracy away on purpose."""
        first, second = self._answers(ENSEMBLE), self._answers(BEST_MEMBER)
        return Comparison.of(first.right, second.right, first.groups)

    @cached_property
    def controls(self) -> dict[str, dict[str, Estimate]]:
        return {name: Estimates(self._answers(name)).overall for name in [*CONTROLS, COVERED]}

    @property
    def sampled(self) -> Flags:
        return ~np.isnan(self.scores[COVERED][:, 0])

    @cached_property
    def stability(self) -> dict[str, Estimate]:
        """The share of labels that each change of the image changes."""
        rows = self.rows[self.sampled]
        return {
            name: share(rows[f"changed:{name}"].to_numpy(bool), rows.group.to_numpy())
            for name in STABILITY_CHECKS
        }

    @cached_property
    def declining(self) -> dict[str, Any]:
        declined = self.rows.declined.to_numpy()
        kept = self.answers[~declined]
        return {
            "share": share(declined, self.answers.groups),
            "accuracy_of_the_rest": share(kept.right, kept.groups) if len(kept.labels) else None,
        }

    def _answers(self, name: str) -> Answers:
        return Answers.of(self.rows, self.scores[name])[~np.isnan(self.scores[name][:, 0])]
