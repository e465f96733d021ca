"""The learning rate, as a function of how far training has come. It has no state to resume."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from cxrstack.settings import Fraction, Settings

WARM_UP_FROM = 0.04
LEAST_IMPROVEMENT = 1e-4  # as Keras's ReduceLROnPlateau


@dataclass(frozen=True)
class Progress:
    epoch: int  # from 0
    epochs: int
    of_epoch: float = 0
    of_run: float = 0
    validation_losses: Sequence[float] = ()


class Constant(Settings):
    name: Literal["constant"] = "constant"

    def rate(self, peak: float, at: Progress) -> float:
        return peak


class OneCycle(Settings):
    name: Literal["one_cycle"] = "one_cycle"
    warm_up: Fraction = 0.25

    def rate(self, peak: float, at: Progress) -> float:
        if at.of_run < self.warm_up:
            return peak * (WARM_UP_FROM + (1 - WARM_UP_FROM) * at.of_run / self.warm_up)
        return peak * _cosine((at.of_run - self.warm_up) / (1 - self.warm_up))


class Restarts(Settings):
    """Cosine annealing with warm restarts."""

    name: Literal["restarts"] = "restarts"
    cycles: PositiveInt = 5
    per_batch: bool = False

    def cycle_ends(self, epochs: int) -> list[int]:
        length = math.ceil(epochs / self.cycles)
        return [*range(length, epochs, length), epochs]

    def rate(self, peak: float, at: Progress) -> float:
        length = self.cycle_ends(at.epochs)[0]
        return peak * _cosine((at.epoch % length + at.of_epoch * self.per_batch) / length)


class Plateau(Settings):
    """Cut the rate when the validation loss has not fallen for `patience` epochs."""

    name: Literal["plateau"] = "plateau"
    patience: PositiveInt = 5
    factor: float = Field(default=0.2, gt=0, lt=1)
    floor: NonNegativeFloat = 0

    def rate(self, peak: float, at: Progress) -> float:
        rate, best, waited = peak, math.inf, 0
        for loss in at.validation_losses:
            best, waited = (loss, 0) if loss < best - LEAST_IMPROVEMENT else (best, waited + 1)
            if waited == self.patience:
                rate, waited = max(rate * self.factor, min(self.floor, rate)), 0
        return rate


Schedule = Annotated[Constant | OneCycle | Restarts | Plateau, Field(discriminator="name")]


def _cosine(share: float) -> float:
    return (math.cos(math.pi * share) + 1) / 2
