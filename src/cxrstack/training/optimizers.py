"""The optimisers. Keras has a Muon of its own, but it leaves convolutions to Adam."""

from typing import Any

from cxrstack.networks.backbone import Tensor
from cxrstack.networks.runtime import keras
from cxrstack.training.settings import ModelSettings

ops = keras.ops
ADAM_EPSILON = 1e-8
KERNEL_RATE = 4  # a step changes a kernel by this many times the rate, as a share of its size
NEWTON_SCHULZ, ROUNDS = (3.4445, -4.775, 2.0315), 3


class Muon(keras.optimizers.Adam):
    """Keller Jordan's Muon for the kernels that mix channels, and Adam for all else.

    A kernel's gradient is nearly all in a few directions. Muon moves as far along the others.
    """

    def build(self, variables: list[keras.Variable]) -> None:
        if not self.built:
            super().build(variables)
            self.headings = [
                self.add_variable_from_reference(each, "heading") if _mixes(each) else None
                for each in variables
            ]

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        if not _mixes(variable):
            return super().update_step(gradient, variable, learning_rate)
        heading = self.headings[self._get_variable_index(variable)]
        self.assign(heading, self.beta_1 * heading + gradient)
        ahead = ops.reshape(self.beta_1 * heading + gradient, (-1, variable.shape[-1]))
        size = KERNEL_RATE * learning_rate * _length(variable) / min(ahead.shape) ** 0.5
        return self.assign_sub(variable, size * ops.reshape(evened(ahead), variable.shape))


def evened(matrix: Tensor) -> Tensor:
    """With the same singular vectors, and its larger singular values brought near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return ops.transpose(evened(ops.transpose(matrix)))
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix /= _length(matrix) + 1e-12
    for _ in range(ROUNDS):
        gram = matrix @ ops.transpose(matrix)
        matrix = (linear * ops.eye(gram.shape[0]) + cubic * gram + quintic * gram @ gram) @ matrix
    return matrix


def optimizer(settings: ModelSettings) -> keras.Optimizer:
    if settings.optimizer == "sgd":
        return keras.optimizers.SGD(settings.learning_rate, settings.momentum)
    kind = Muon if settings.optimizer == "muon" else keras.optimizers.Adam
    return kind(settings.learning_rate, settings.momentum, epsilon=ADAM_EPSILON)


def _mixes(variable: Any) -> bool:
    """A depthwise kernel has one output for each channel."""
    return len(variable.shape) == 4 and variable.shape[-1] > 1


def _length(tensor: Tensor) -> Tensor:
    return ops.sqrt(ops.sum(ops.square(tensor)))
