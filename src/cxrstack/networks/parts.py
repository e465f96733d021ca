"""Layers as PyTorch lays them out, named after the keys of a timm checkpoint.

Keras is imported on first use: backbone files are also read to check settings, without it.
"""

from typing import Any

from cxrstack.networks.backbone import Tensor


def layer(kind: str, *arguments: Any, **options: Any) -> Any:
    """`keras.layers.<kind>(...)`."""
    from cxrstack.networks.runtime import keras

    return getattr(keras.layers, kind)(*arguments, **options)


def conv(
    x: Tensor,
    name: str,
    filters: int,
    kernel: int | tuple[int, int],
    stride: int = 1,
    padded: bool = True,
) -> Tensor:
    # With a stride, Keras's "same" pads only the far side, and PyTorch pads both.
    if padded and stride > 1 and isinstance(kernel, int) and kernel > 1:
        x = layer("ZeroPadding2D", kernel // 2)(x)
    padding = "same" if padded and stride == 1 else "valid"
    return layer("Conv2D", filters, kernel, stride, padding, use_bias=False, name=name)(x)


def norm(x: Tensor, name: str, epsilon: float = 1e-5) -> Tensor:
    return layer("BatchNormalization", momentum=0.9, epsilon=epsilon, name=name)(x)


def relu(x: Tensor) -> Tensor:
    return layer("Activation", "relu")(x)


def concatenate(*branches: Tensor) -> Tensor:
    return layer("Concatenate")(list(branches))


def stem(x: Tensor, conv_name: str, norm_name: str) -> Tensor:
    """The 7×7 convolution and max pool that ResNets and DenseNets open with."""
    x = relu(norm(conv(x, conv_name, 64, 7, stride=2), norm_name))
    return layer("MaxPooling2D", 3, 2)(layer("ZeroPadding2D", 1)(x))
