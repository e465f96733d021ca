"""Rewrite a plain network to run fast, with the same arithmetic.

For inference, batch norm is folded into the convolution before it and weights become constants,
which lets oneDNN fuse convolution, bias, sum and ReLU. For training, batch norm runs as one fused
kernel: Keras's own casts to float32 and takes a dozen passes over memory.
"""

from collections import Counter
from typing import Any

import numpy as np

from cxrstack.networks.backbone import Tensor
from cxrstack.networks.device import Precision
from cxrstack.networks.runtime import ON_TENSORFLOW, keras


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


class ConstantConv(keras.layers.Layer):
    """A convolution, and the batch norm behind it if there is one, as constants."""

    def __init__(
        self,
        conv: keras.layers.Conv2D,
        norm: keras.layers.BatchNormalization | None,
        **options: Any,
    ):
        super().__init__(**options)
        kernel = np.asarray(conv.kernel.numpy())
        bias = conv.bias.numpy() if conv.use_bias else np.zeros(conv.filters, "float32")
        if norm is not None:
            gain = 1 / np.sqrt(norm.moving_variance.numpy() + norm.epsilon)
            gain = gain * norm.gamma.numpy() if norm.scale else gain
            kernel, bias = (
                kernel * gain,
                (bias - norm.moving_mean.numpy()) * gain + norm.beta.numpy(),
            )
        self.kernel, self.bias = kernel.astype(self.compute_dtype), bias.astype(self.compute_dtype)
        self.geometry = conv.strides, conv.padding, "channels_last", conv.dilation_rate
        self.activation = conv.activation
        self.shape = conv.output.shape

    def call(self, inputs: Tensor) -> Tensor:
        kernel, bias = map(keras.ops.convert_to_tensor, (self.kernel, self.bias))
        return self.activation(keras.ops.add(keras.ops.conv(inputs, kernel, *self.geometry), bias))

    def compute_output_shape(self, input_shape: object) -> Any:
        return self.shape


def for_training(model: keras.Model, precision: Precision) -> keras.Model:
    """A copy with the same weights in the same order: `set_weights` moves them back."""
    copy = keras.models.clone_model(model, clone_function=lambda old: _copy(old, precision))
    copy.set_weights(model.get_weights())
    return copy


def for_inference(model: keras.Model, precision: Precision) -> keras.Model:
    folded = _norms_behind_convolutions(model)
    absorbed = {norm.name for norm in folded.values()}

    def rewrite(old: Any) -> Any:
        if isinstance(old, keras.layers.Conv2D):
            return ConstantConv(old, folded.get(old.name), dtype=precision, name=old.name)
        return old if old.name in absorbed else _copy(old, precision)

    def call(new: Any, *inputs: Any, **options: Any) -> Any:
        return inputs[0] if new.name in absorbed else new(*inputs, **options)

    copy = keras.models.clone_model(model, clone_function=rewrite, call_function=call)
    originals = {layer.name: layer for layer in model.layers}
    for layer in copy.layers:
        if layer.weights:
            layer.set_weights(originals[layer.name].get_weights())
    copy.jit_compile = False
    return copy


def _norms_behind_convolutions(model: keras.Model) -> dict[str, keras.layers.BatchNormalization]:
    """By a convolution's name, the batch norm that is the only reader of its output."""
    read = [keras.tree.flatten(operation.input) for operation in model.operations]
    readers = Counter(id(tensor) for inputs in [*read, model.outputs] for tensor in inputs)
    convs = {
        id(each.output): each.name for each in model.layers if isinstance(each, keras.layers.Conv2D)
    }
    return {
        convs[id(norm.input)]: norm
        for norm in model.layers
        if isinstance(norm, keras.layers.BatchNormalization)
        and id(norm.input) in convs
        and readers[id(norm.input)] == 1
    }


def _copy(old: Any, precision: Precision) -> Any:
    config = old.get_config()
    if not isinstance(old, keras.layers.Layer):
        return type(old).from_config(config)
    # Pixel scaling and the head cost nothing, and keep their digits.
    on_maps = len(keras.tree.flatten(old.input)[0].shape) == 4
    config["dtype"] = precision if on_maps and old.output.shape[-1] != 3 else "float32"
    config |= {key: "zeros" for key in config if key.endswith("_initializer")}
    if isinstance(old, keras.layers.GlobalAveragePooling2D):
        config["dtype"] = "float32"
    if isinstance(old, keras.layers.BatchNormalization) and on_maps and ON_TENSORFLOW:
        return FusedBatchNorm.from_config(config)
    return type(old).from_config(config)
