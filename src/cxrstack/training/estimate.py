"""Say early how long a long run will take, from the pace of its first steps."""

import math
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from cxrstack.data.dataset import Dataset
from cxrstack.errors import some_of
from cxrstack.networks.network import build_network, split_frozen
from cxrstack.networks.runtime import keras
from cxrstack.terminal import duration, say
from cxrstack.training.sampling import steps_per_epoch, validation_part
from cxrstack.training.settings import ModelSettings

LONG_RUN_SECONDS = 300
TIMED_STEPS = range(2, 7)  # the first steps trace the graph
PASSES_PER_STEP = 3  # forward, and back to both the inputs and the weights
OPERATIONS_PER_VALUE = 150  # that take as long as moving one activation; fitted to step times


def operations(model: keras.Model | None) -> int:
    """Of one image's forward pass. Only kernels count, at two for each multiplication."""
    return sum(
        2 * math.prod(layer.output.shape[1:-1]) * math.prod(weight.shape)
        for layer in (model.layers if model else [])
        for weight in layer.weights
        if weight.name.endswith("kernel")
    )


def _activations(model: keras.Model) -> int:
    return sum(math.prod(layer.output.shape[1:]) for layer in model.layers)


@dataclass(frozen=True)
class Work:
    """A training's cost, in operations."""

    step: int
    epochs: list[int]  # each with its validation

    @classmethod
    def of(cls, settings: ModelSettings, dataset: Dataset) -> Self:
        front, trained_part = split_frozen(build_network(settings, len(dataset.classes)))
        # The front's layers are fused, and a fixed set of views has passed it before any step.
        frozen = operations(front) if settings.views is None else 0
        trained = operations(trained_part) + OPERATIONS_PER_VALUE * _activations(trained_part)
        step = settings.batch_size * (frozen + PASSES_PER_STEP * trained)
        validation = len(validation_part(dataset, settings)) * trained
        counts = steps_per_epoch(len(dataset.part("train")), settings)
        return cls(step, [count * step + validation for count in counts])


@dataclass(frozen=True)
class Estimate:
    name: str
    settings: ModelSettings
    others: Mapping[str, ModelSettings]
    dataset: Dataset

    def timed(self, steps: Iterator[None], total: int, epochs_done: int) -> Iterator[None]:
        for number, _ in enumerate(steps):
            if number == TIMED_STEPS.start:
                started = time.monotonic()
            elif number == TIMED_STEPS.stop:
                pace = (time.monotonic() - started) / len(TIMED_STEPS)
                if pace * total > LONG_RUN_SECONDS:
                    say(self.message(pace, epochs_done))
            yield

    def message(self, seconds_per_step: float, epochs_done: int) -> str:
        """The other networks are taken to get through their work as fast as this one."""
        own = Work.of(self.settings, self.dataset)
        speed = own.step / seconds_per_step
        text = f"{self.name} will take about {duration(sum(own.epochs[epochs_done:]) / speed)}"
        if self.others:
            rest = sum(sum(Work.of(other, self.dataset).epochs) for other in self.others.values())
            names = some_of(list(self.others))
            text += f". Add roughly {duration(rest / speed)} for {names}, unless trained already"
        return f"{text}. If you stop it, the same command goes on from the last finished epoch."
