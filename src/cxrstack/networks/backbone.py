"""What a backbone file declares. Free of Keras, so that settings are checked in a moment."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

Colour = tuple[float, float, float]
Tensor = Any  # a KerasTensor


@dataclass(frozen=True)
class Scaling:
    """What a set of weights expects: (pixel - mean) / deviation, for pixels from 0 to 255."""

    mean: Colour
    deviation: Colour


IMAGENET = Scaling((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))
PLUS_MINUS_ONE = Scaling((127.5, 127.5, 127.5), (127.5, 127.5, 127.5))
CAFFE = Scaling((103.939, 116.779, 123.68), (1, 1, 1))  # blue first


@dataclass(frozen=True)
class Timm:
    """A network laid out as in timm. `blocks` yields each block's output in turn."""

    repository: str
    blocks: Callable[[Tensor], Iterator[Tensor]]
    scaling: Scaling = IMAGENET


@dataclass(frozen=True)
class KerasApplication:
    """A network of `keras.applications`. `block_ends` matches the layer that ends each block."""

    name: str
    block_ends: str
    scaling: Scaling


@dataclass(frozen=True)
class Backbone:
    """One architecture. The two families differ in strides and padding, so each has its layout."""

    block_count: int
    timm: Timm | None = None
    keras: KerasApplication | None = None
    smallest_size: int = 32
