"""Which images an epoch sees, and in which view.

After one epoch a network has most images right, and learns next to nothing from them. With
`revisit` below 1, later epochs draw that share of the images, the hard ones most often.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrstack.data.dataset import Dataset
from cxrstack.training.settings import ModelSettings

FEWEST_REVISITED = 1024  # a small set needs every step that it can get
PLAIN_EVERY = 3  # visits, one is to the image as it is
SHARPNESS, EASY_WEIGHT = 0.75, 0.015
MEMORY = 0.3  # an image that was hard in one view stays suspect after an easy one
CURVE_IMAGES = 128  # of the holdout part, where its loss is only drawn and chooses nothing


def revisited(count: int, settings: ModelSettings) -> int:
    """The images in each epoch after the first."""
    return max(round(count * settings.revisit), min(count, FEWEST_REVISITED))


def steps_per_epoch(count: int, settings: ModelSettings) -> list[int]:
    later = [revisited(count, settings)] * (settings.epochs - 1)
    return [math.ceil(images / settings.batch_size) for images in [count, *later]]


def validation_part(dataset: Dataset, settings: ModelSettings) -> pd.DataFrame:
    """The checkpoint part or, where the split has none, the holdout part in that role too."""
    part = dataset.part("checkpoint")
    part = part if len(part) else dataset.part("holdout")
    return part if settings.chooses_on_validation else part.head(CURVE_IMAGES)  # in hash order


@dataclass
class Sampler:
    seed: int
    errors: NDArray[np.float64]  # the probability last given to the wrong classes
    visits: NDArray[np.int64]

    @classmethod
    def start(cls, count: int, seed: int) -> Self:
        return cls(seed, np.zeros(count), np.zeros(count, np.int64))

    def draw(self, epoch: int, steps: int, batch_size: int) -> NDArray[np.int64]:
        """A row of images for each step. The last batch is filled with repeats."""
        random = np.random.default_rng([self.seed, epoch])
        # Gumbel noise on the log weights draws without replacement.
        keys = np.log(self.errors**SHARPNESS + EASY_WEIGHT) + random.gumbel(size=len(self.errors))
        chosen = random.permutation(np.argsort(-keys)[: steps * batch_size])
        return np.resize(chosen, (steps, batch_size))

    def views(self, counts: NDArray[np.int64] | int | None) -> NDArray[np.int64]:
        """The view that each image is due in. With no counts, every visit has a new one."""
        random = np.random.default_rng(self.seed)
        if counts is None:
            return self.visits + random.integers(1, 2**31)
        turns = self.visits + random.integers(PLAIN_EVERY, size=len(self.visits))
        augmented = 1 + (turns - turns // PLAIN_EVERY - 1) % np.maximum(1, counts - 1)
        return np.where((turns % PLAIN_EVERY == 0) | (counts == 1), 0, augmented)

    def record(self, rows: NDArray[np.int64], losses: NDArray[np.float32]) -> None:
        self.errors[rows] = np.maximum(-np.expm1(-losses), MEMORY * self.errors[rows]).clip(0)
        self.visits[rows] += 1
