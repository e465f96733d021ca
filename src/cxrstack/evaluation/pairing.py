"""Is one model better than another on the same images?"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import binom

from cxrstack.evaluation.intervals import Estimate, Resampler
from cxrstack.evaluation.metrics import Flags

SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class Comparison:
    images: int  # that the first has right, less those that the second has
    accuracy: Estimate  # the difference
    p: float

    @classmethod
    def of(cls, first: Flags, second: Flags, groups: NDArray[Any]) -> Self:
        gains = first.astype(int) - second
        # Each end imagines the group that pulls it outward, so that it agrees with the exact test.
        low, high = (
            Estimate.of(gains.mean(), Resampler(groups).ratio(gains, np.ones_like(first), [gain]))
            for gain in (-1, 1)
        )
        p = sign_flip_test(pd.Series(gains).groupby(groups).sum().to_numpy())
        return cls(int(gains.sum()), low._replace(high=high.high), p)

    def __str__(self) -> str:
        count = abs(self.images)
        gap = f"{count:,} image{'s' * (count > 1)} {'better' if self.images > 0 else 'worse'}"
        value, low, high = (f"{100 * each:+.1f}" for each in self.accuracy)
        return (
            f"{gap if count else 'as many images right'}; "
            f"{'' if self.p < SIGNIFICANCE else 'not '}significant "
            f"(p = {self.p:.2g}; {value} points of accuracy, 95% interval {low} to {high})"
        )


def sign_flip_test(gains: NDArray[np.int64]) -> float:
    """Exact and two-sided, swapping the models group by group. Of single images: McNemar's."""
    chances = np.ones(1)  # of each sum of the gains that keep their sign
    for size, count in zip(*np.unique(np.abs(gains[gains != 0]), return_counts=True), strict=True):
        spread = np.zeros(size * count + 1)
        spread[::size] = binom.pmf(np.arange(count + 1), count, 0.5)
        chances = np.convolve(chances, spread)
    sums = 2 * np.arange(len(chances)) - np.abs(gains).sum()
    return min(1.0, float(chances[np.abs(sums) >= abs(gains.sum())].sum()))
