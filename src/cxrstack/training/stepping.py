"""One optimiser step, on the fast copy of a network's trained part."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cxrstack.networks.backbone import Tensor
from cxrstack.networks.device import Device
from cxrstack.networks.engine import Arrays
from cxrstack.networks.fast_copy import for_training, packed
from cxrstack.networks.runtime import keras
from cxrstack.training.optimizers import optimizer
from cxrstack.training.settings import ModelSettings


class LastLogits(keras.metrics.Metric):
    """Keras returns only a batch's mean loss, and the sampler needs each image's."""

    def __init__(self, shape: tuple[int, int]):
        super().__init__()
        self.logits = self.add_variable(shape, "zeros")

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> None:
        self.logits.assign(y_pred)

    def result(self) -> Tensor:
        return self.logits[0, 0]


def _mirrored(gpus: tuple[str, ...]) -> Any:
    import tensorflow as tf

    return tf.distribute.MirroredStrategy(gpus)


class Stepper:
    def __init__(self, trained_part: keras.Model, settings: ModelSettings, device: Device):
        self.strategy = _mirrored(device.gpus) if len(device.gpus) > 1 else None
        self.share = settings.batch_size // max(1, len(device.gpus))
        with self.strategy.scope() if self.strategy else nullcontext():
            self.model = for_training(trained_part, device.policy)
            self.last = LastLogits((self.share, self.model.output.shape[-1]))
            loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
            self.model.compile(optimizer(settings), loss, metrics=[self.last], jit_compile=False)
            self.model.optimizer.build(self.model.trainable_variables)

    def __call__(
        self, inputs: Arrays, labels: NDArray[Any], weights: NDArray[Any], rate: float
    ) -> NDArray[Any]:
        """Train on one batch, and return its logits."""
        self.model.optimizer.learning_rate = rate
        batch = packed(self.model, inputs), labels, weights
        with self._statistics_from_this_batch() if self.is_new else nullcontext():
            if self.strategy:
                return self._on_several_gpus(self.strategy, batch)
            self.model.train_on_batch(*batch)
            return self.last.logits.numpy()

    def _on_several_gpus(self, strategy: Any, batch: tuple[Any, ...]) -> NDArray[Any]:
        """`train_on_batch` would give each of them the whole batch."""

        def part(context: Any) -> Any:
            rows = context.replica_id_in_sync_group * self.share + np.arange(self.share)
            return keras.tree.map_structure(
                lambda array: keras.ops.convert_to_tensor(array[rows]), batch
            )

        parts = strategy.experimental_distribute_values_from_function(part)
        if self.model.train_function is None:
            first = keras.tree.map_structure(lambda array: array[: self.share], batch)
            self.model.test_on_batch(*first)  # builds the loss, which no single GPU may do
            self.model.make_train_function()
        self.model.train_function([parts])
        return np.concatenate(strategy.experimental_local_results(self.last.logits.value))

    @property
    def is_new(self) -> bool:
        return int(self.model.optimizer.iterations.numpy()) == 0

    @contextmanager
    def _statistics_from_this_batch(self) -> Iterator[None]:
        """A short run would otherwise end with its batch norms still partly at their start."""
        averages = [
            (average, layer.momentum)
            for layer in self.model.layers
            if isinstance(layer, keras.layers.BatchNormalization)
            for average in (layer.moving_mean, layer.moving_variance)
        ]
        for average, _ in averages:
            average.assign(np.zeros(average.shape, np.float32))
        yield
        for average, momentum in averages:
            average.assign(average.numpy() / (1 - momentum))
