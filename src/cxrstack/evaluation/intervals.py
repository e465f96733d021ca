"""95% intervals that resample groups (a patient's images, and twins), not images.

It is a Bayesian bootstrap with one imagined extra group, which a coin toss makes right or wrong.
Without that group, a test set with no errors would have an interval of no width. With it, and
independent images, the result is the mid-p binomial interval.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrstack.evaluation import metrics
from cxrstack.evaluation.metrics import Answers, Flags

DRAWS = 4000
PARTS = 20  # in which the AUC takes them, to spare memory
Draws = NDArray[np.floating[Any]]


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    @classmethod
    def of(cls, value: float, draws: Draws) -> "Estimate":
        if np.isnan(value):
            return cls(np.nan, np.nan, np.nan)
        low, high = np.quantile(draws, [0.025, 0.975]).tolist()
        return cls(float(value), min(low, float(value)), max(high, float(value)))


class Resampler:
    def __init__(self, groups: NDArray[Any]):
        self.codes, names = pd.factorize(groups, sort=True)
        self.random = np.random.default_rng(0)
        self.weights = self.random.standard_exponential((DRAWS, len(names)), np.float32)

    def ratio(self, hits: NDArray[Any], among: Flags, imagined: Sequence[int] = (0, 1)) -> Draws:
        """The mean of `hits` over the images `among`. The imagined group's is one of `imagined`."""
        tosses = self.random.choice(imagined, DRAWS).astype(float)
        if not among.any():
            return tosses
        return self._with_imagined_group(self._sums(hits) / self._sums(among), among, tosses)

    def auc(self, true: Flags, scores: NDArray[np.float64]) -> Draws:
        if true.all() or not true.any():
            return np.full(DRAWS, np.nan)
        order = np.argsort(scores[~true])
        negatives = self.codes[~true][order]
        below, up_to = (
            np.searchsorted(scores[~true][order], scores[true], side) for side in ("left", "right")
        )

        def draws(weights: Draws) -> Draws:
            passed = np.pad(weights[:, negatives].cumsum(axis=1, dtype=float), [(0, 0), (1, 0)])
            places = (passed[:, below] + passed[:, up_to]) / (2 * passed[:, -1:])
            return np.average(places, axis=1, weights=weights[:, self.codes[true]])

        # The imagined group is ranked either rightly or at random.
        places = np.where(self.random.random(DRAWS) < 0.5, 1, self.random.random(DRAWS))
        rarer = true if true.mean() <= 0.5 else ~true
        seen = np.concatenate([draws(part) for part in np.split(self.weights, PARTS)])
        return self._with_imagined_group(seen, rarer, places).clip(0, 1)

    def _sums(self, values: NDArray[Any]) -> Draws:
        return self.weights @ np.bincount(self.codes, values).astype(np.float32)

    def _with_imagined_group(self, seen: Draws, among: Flags, imagined: Draws) -> Draws:
        sizes = np.bincount(self.codes, among)
        weight = self.random.standard_exponential(DRAWS) * (sizes @ sizes) / sizes.sum()
        return seen + (imagined - seen) * weight / (weight + self._sums(among))


def share(hits: Flags, groups: NDArray[Any]) -> Estimate:
    return Estimate.of(hits.mean(), Resampler(groups).ratio(hits, np.ones_like(hits)))


@dataclass(frozen=True)
class Estimates:
    """The figures of `metrics`, each with its interval."""

    answers: Answers

    @cached_property
    def per_class(self) -> list[dict[str, Estimate]]:
        values = self._values.to_dict("records")
        return [
            {name: Estimate.of(row[name], draws[name]) for name in metrics.PER_CLASS}
            for row, draws in zip(values, self._draws, strict=True)
        ]

    @cached_property
    def overall(self) -> dict[str, Estimate]:
        values, classes = metrics.overall(self.answers), self._draws
        with warnings.catch_warnings(action="ignore"):  # on a figure that no class has
            means = {name: np.nanmean([each[name] for each in classes], 0) for name in classes[0]}
        draws = {"balanced_accuracy": means["recall"]} | (
            classes[1] if len(classes) == 2 else means
        )
        return {"accuracy": share(self.answers.right, self.answers.groups)} | {
            name: Estimate.of(values[name], draws[name])
            for name in ["balanced_accuracy", *metrics.PER_CLASS]
        }

    def precision_at(self, prevalence: float, label: int) -> Estimate:
        """By Bayes's rule, if sensitivity and specificity stayed as they are here."""

        def precision(figures: dict[str, Any]) -> Any:
            true = prevalence * figures["recall"]
            return true / np.maximum(true + (1 - prevalence) * (1 - figures["specificity"]), 1e-12)

        values = {name: estimate.value for name, estimate in self.per_class[label].items()}
        return Estimate.of(precision(values), precision(self._draws[label]))

    @cached_property
    def _values(self) -> pd.DataFrame:
        return metrics.per_class(self.answers)

    @cached_property
    def _draws(self) -> list[dict[str, Draws]]:
        """For each class. They are NaN where the figure is."""
        answers, resampler, classes = self.answers, Resampler(self.answers.groups), []
        for label, values in self._values.iterrows():
            draws = {name: resampler.ratio(*pair) for name, pair in answers.ratios(label).items()}
            draws["f1"] = metrics.f1_from(draws["jaccard"])
            draws["auc"] = resampler.auc(answers.labels == label, answers.scores[:, label])
            classes.append({name: draws[name] + 0 * values[name] for name in metrics.PER_CLASS})
        return classes
