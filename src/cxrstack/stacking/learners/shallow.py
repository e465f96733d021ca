"""MOZART's shallow network: ReLU layers with dropout, trained by Adam.

It is in NumPy because its steps are so small that Keras would spend its time around them.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, PositiveInt
from scipy.special import expit, softmax

from cxrstack.settings import Fraction
from cxrstack.stacking.learner import Examples, Fit, Learner, State, for_each_class, side_by_side
from cxrstack.stacking.scores import Probabilities
from cxrstack.training.history import VALIDATION_LOSS, History, figures

Array = NDArray[Any]
Layers = list[tuple[Array, Array]]
BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8


class Shallow(Learner):
    complexity = 2
    units: tuple[PositiveInt, ...] = (64, 32)
    dropout: Fraction = 0.1
    learning_rate: PositiveFloat = 1e-3
    epochs: int = Field(default=40, ge=1, le=100_000)
    batch_size: PositiveInt = 32
    validation: float = Field(default=0.2, gt=0, lt=1)

    def fit(self, examples: Examples, seed: int) -> Fit:
        """Keeps the weights of the epoch with the lowest validation loss."""
        random = np.random.default_rng(seed)
        train, validation = self.cut(examples, random)
        sizes = self._sizes(examples.scores)
        count = sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(sizes))
        weights, gradient, mean, square = np.zeros((4, count), np.float32)
        layers, gradients = unflatten(weights, sizes), unflatten(gradient, sizes)
        for kernel, _ in layers:  # Glorot's uniform start, as in Keras
            kernel[:] = random.uniform(-1, 1, kernel.shape) * np.sqrt(6 / sum(kernel.shape))

        history: History = []
        best, lowest, step = weights.copy(), np.inf, 0
        for epoch in range(1, self.epochs + 1):
            train = train[random.permutation(len(train.labels))]
            inputs = side_by_side(train.scores).astype(np.float32)
            targets = np.eye(train.scores.shape[-1], dtype=np.float32)[train.labels, -sizes[-1] :]
            masks = [self._mask(random, len(inputs), units) for units in self.units]
            for start in range(0, len(inputs), self.batch_size):
                rows = slice(start, start + self.batch_size)
                kept = [mask[rows] for mask in masks]
                backpropagate(
                    layers, gradients, inputs[rows], targets[rows], train.weights[rows], kept
                )
                step += 1
                # The floor keeps a dead unit's moments from decaying into slow denormal numbers.
                gradient += 1e-15
                mean += (1 - BETA_1) * (gradient - mean)
                square += (1 - BETA_2) * (gradient * gradient - square)
                rate = self.learning_rate * (1 - BETA_2**step) ** 0.5 / (1 - BETA_1**step)
                weights -= rate * mean / (np.sqrt(square) + EPSILON)
            row: dict[str, float] = {"epoch": epoch}
            for name, part in ("train", train), ("validation", validation):
                row |= figures(name, _logits(layers, part.scores), part.labels, part.weights)
            history.append(row)
            if row[VALIDATION_LOSS] < lowest:
                best, lowest = weights.copy(), row[VALIDATION_LOSS]
        return Fit({"weights": best}, history)

    def predict(self, state: State, scores: Probabilities) -> Probabilities:
        layers = unflatten(state["weights"].astype(np.float64), self._sizes(scores))
        return softmax(_logits(layers, scores), axis=1)

    def cut(self, examples: Examples, random: np.random.Generator) -> tuple[Examples, Examples]:
        """The part that is fitted and the part that chooses the epoch, with groups kept whole."""
        groups = random.permutation(np.unique(examples.groups))
        count = np.clip(round(self.validation * len(groups)), 1, len(groups) - 1)
        held = np.isin(examples.groups, groups[:count])
        return examples[~held], examples[held]

    def _sizes(self, scores: Probabilities) -> list[int]:
        classes = scores.shape[-1]
        return [side_by_side(scores).shape[1], *self.units, 1 if classes == 2 else classes]

    def _mask(self, random: np.random.Generator, rows: int, units: int) -> Array:
        kept = random.random((rows, units), np.float32) >= self.dropout
        return kept * np.float32(1 / (1 - self.dropout))


def unflatten(flat: Array, sizes: list[int]) -> Layers:
    """Each layer's kernel and bias as views of one vector, which Adam updates in one go."""
    layers, start = [], 0
    for fan_in, fan_out in pairwise(sizes):
        block = flat[start : (start := start + (fan_in + 1) * fan_out)].reshape(fan_in + 1, fan_out)
        layers.append((block[:-1], block[-1]))
    return layers


def backpropagate(
    layers: Layers,
    gradients: Layers,
    inputs: Array,
    targets: Array,
    weights: Array,
    masks: list[Array],
) -> None:
    """Fill `gradients` with those of the batch's weighted mean cross-entropy."""
    activations = [inputs]
    for (kernel, bias), mask in zip(layers, masks, strict=False):
        activations.append(np.maximum(activations[-1] @ kernel + bias, 0) * mask)
    outputs = activations[-1] @ layers[-1][0] + layers[-1][1]
    predicted = expit(outputs) if outputs.shape[1] == 1 else softmax(outputs, axis=1)
    error = (predicted - targets) * (weights[:, None] / len(inputs))
    for at in reversed(range(len(layers))):
        np.matmul(activations[at].T, error, out=gradients[at][0])
        np.add.reduce(error, out=gradients[at][1])
        if at:
            error = error @ layers[at][0].T * masks[at - 1] * (activations[at] > 0)


def _logits(layers: Layers, scores: Probabilities) -> Array:
    values = side_by_side(scores).astype(layers[0][0].dtype)
    for kernel, bias in layers[:-1]:
        values = np.maximum(values @ kernel + bias, 0)
    return for_each_class(values @ layers[-1][0] + layers[-1][1])


LEARNERS = {"shallow": Shallow}
