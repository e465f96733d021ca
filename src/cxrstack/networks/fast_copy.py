"""Rewrite a plain network to train fast, with the same arithmetic.

Batch norm runs as one fused kernel: Keras's own casts to float32 and takes a dozen passes over
memory.
"""

from typing import Any

import numpy as np

from cxrstack.networks.backbone import Tensor
from cxrstack.networks.engine import Arrays
from cxrstack.networks.runtime import ON_TENSORFLOW, keras
from cxrstack.parallel import chunks

BATCH = 16


class FusedBatchNorm(keras.layers.BatchNormalization):
    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        import tensorflow as tf

        live = bool(training and self.trainable)
        outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            inputs,
            self.gamma.value if self.scale else tf.ones_like(self.moving_mean.value),
            self.beta.value,
            None if live else self.moving_mean.value,
            None if live else self.moving_variance.value,
            self.epsilon,
            is_training=live,
        )
        if live:
            # The kernel returns the unbiased variance, and Keras tracks the biased one.
            count = tf.cast(tf.size(inputs) // inputs.shape[-1], "float32")
            variance *= tf.maximum(count - 1, 1) / count
            for moving, value in (self.moving_mean, mean), (self.moving_variance, variance):
                moving.assign(self.momentum * moving.value + (1 - self.momentum) * value)
        return outputs


def for_training(model: keras.Model, policy: str) -> keras.Model:
    """A copy with the same weights in the same order: `set_weights` moves them back."""
    copy = keras.models.clone_model(model, clone_function=lambda old: _copy(old, policy))
    copy.set_weights(model.get_weights())
    copy.jit_compile = False  # XLA halves the speed of a CPU, and Apple's GPUs have none
    return copy


def run(model: keras.Model, inputs: Arrays) -> Arrays:
    """Every batch has one shape: so it is traced once, and no result depends on its neighbours."""
    results = []
    for part in chunks(range(len(inputs[0])), BATCH):
        rows = np.resize(part, BATCH)
        outputs = model.predict_on_batch(packed(model, [array[rows] for array in inputs]))
        results.append([output[: len(part)] for output in keras.tree.flatten(outputs)])
    return [np.concatenate(parts, dtype=np.float32) for parts in zip(*results, strict=True)]


def packed(model: keras.Model, inputs: Arrays) -> Any:
    return keras.tree.pack_sequence_as(model.input, inputs)


def _copy(old: Any, policy: str) -> Any:
    config = old.get_config()
    if not isinstance(old, keras.layers.Layer):
        return type(old).from_config(config)
    # Pixel scaling and the head cost nothing, and keep their digits.
    on_maps = len(keras.tree.flatten(old.input)[0].shape) == 4
    on_pixels = old.output.shape[-1] == 3
    config["dtype"] = policy if on_maps and not on_pixels else "float32"
    config |= {key: "zeros" for key in config if key.endswith("_initializer")}
    if isinstance(old, keras.layers.GlobalAveragePooling2D) and not old.keepdims:  # not a gate's
        config["dtype"] = "float32"
    if isinstance(old, keras.layers.BatchNormalization) and on_maps and ON_TENSORFLOW:
        return FusedBatchNorm.from_config(config)
    return type(old).from_config(config)
