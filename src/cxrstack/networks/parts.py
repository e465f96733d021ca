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
    x, padding = _padded(x, kernel, stride) if padded else (x, "valid")
    return layer("Conv2D", filters, kernel, stride, padding, use_bias=False, name=name)(x)


def depthwise(x: Tensor, name: str, kernel: int, stride: int = 1) -> Tensor:
    x, padding = _padded(x, kernel, stride)
    return layer("DepthwiseConv2D", kernel, stride, padding, use_bias=False, name=name)(x)


def _padded(x: Tensor, kernel: int | tuple[int, int], stride: int) -> tuple[Tensor, str]:
    """With a stride, Keras's "same" pads only the far side, and PyTorch pads both."""
    if stride > 1 and isinstance(kernel, int) and kernel > 1:
        return layer("ZeroPadding2D", kernel // 2)(x), "valid"
    return x, "same"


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
