"""InceptionV3. A block is one mixed module: the eighth is the one that Keras calls `mixed7`."""

from collections.abc import Iterator

from cxrstack.networks.backbone import PLUS_MINUS_ONE, Backbone, KerasApplication, Tensor, Timm
from cxrstack.networks.parts import concatenate, conv, layer, norm, relu

Kernel = int | tuple[int, int]
ROW, COLUMN = (1, 7), (7, 1)


def unit(
    x: Tensor, name: str, filters: int, kernel: Kernel, stride: int = 1, padded: bool = True
) -> Tensor:
    x = conv(x, f"{name}.conv", filters, kernel, stride, padded and stride == 1)
    return relu(norm(x, f"{name}.bn", epsilon=1e-3))


def chain(x: Tensor, name: str, *units: tuple[int, Kernel], last_stride: int = 1) -> Tensor:
    for number, (filters, kernel) in enumerate(units, 1):
        x = unit(x, f"{name}_{number}", filters, kernel, last_stride if number == len(units) else 1)
    return x


def pool_branch(x: Tensor, name: str, filters: int) -> Tensor:
    # PyTorch counts the padding in the average, and Keras's "same" does not.
    pooled = layer("AveragePooling2D", 3, 1)(layer("ZeroPadding2D", 1)(x))
    return unit(pooled, f"{name}.branch_pool", filters, 1)


def halved(x: Tensor) -> Tensor:
    return layer("MaxPooling2D", 3, 2)(x)


def fork(x: Tensor, name: str) -> Tensor:
    return concatenate(unit(x, f"{name}a", 384, (1, 3)), unit(x, f"{name}b", 384, (3, 1)))


def blocks(x: Tensor) -> Iterator[Tensor]:
    x = unit(unit(x, "Conv2d_1a_3x3", 32, 3, stride=2), "Conv2d_2a_3x3", 32, 3, padded=False)
    x = halved(unit(x, "Conv2d_2b_3x3", 64, 3))
    x = halved(unit(unit(x, "Conv2d_3b_1x1", 80, 1), "Conv2d_4a_3x3", 192, 3, padded=False))
    for name, pooled in (("Mixed_5b", 32), ("Mixed_5c", 64), ("Mixed_5d", 64)):
        x = concatenate(
            unit(x, f"{name}.branch1x1", 64, 1),
            chain(x, f"{name}.branch5x5", (48, 1), (64, 5)),
            chain(x, f"{name}.branch3x3dbl", (64, 1), (96, 3), (96, 3)),
            pool_branch(x, name, pooled),
        )
        yield x
    x = concatenate(
        unit(x, "Mixed_6a.branch3x3", 384, 3, stride=2),
        chain(x, "Mixed_6a.branch3x3dbl", (64, 1), (96, 3), (96, 3), last_stride=2),
        halved(x),
    )
    yield x
    for name, width in (("Mixed_6b", 128), ("Mixed_6c", 160), ("Mixed_6d", 160), ("Mixed_6e", 192)):
        twice = (width, 1), (width, COLUMN), (width, ROW), (width, COLUMN), (192, ROW)
        x = concatenate(
            unit(x, f"{name}.branch1x1", 192, 1),
            chain(x, f"{name}.branch7x7", (width, 1), (width, ROW), (192, COLUMN)),
            chain(x, f"{name}.branch7x7dbl", *twice),
            pool_branch(x, name, 192),
        )
        yield x
    deep = (192, 1), (192, ROW), (192, COLUMN), (192, 3)
    x = concatenate(
        chain(x, "Mixed_7a.branch3x3", (192, 1), (320, 3), last_stride=2),
        chain(x, "Mixed_7a.branch7x7x3", *deep, last_stride=2),
        halved(x),
    )
    yield x
    for name in ("Mixed_7b", "Mixed_7c"):
        x = concatenate(
            unit(x, f"{name}.branch1x1", 320, 1),
            fork(chain(x, f"{name}.branch3x3", (384, 1)), f"{name}.branch3x3_2"),
            fork(chain(x, f"{name}.branch3x3dbl", (448, 1), (384, 3)), f"{name}.branch3x3dbl_3"),
            pool_branch(x, name, 192),
        )
        yield x


BACKBONES = {
    "inception_v3": Backbone(
        block_count=11,
        timm=Timm("timm/inception_v3.tv_in1k", blocks, PLUS_MINUS_ONE),
        keras=KerasApplication("InceptionV3", r"mixed\d+", PLUS_MINUS_ONE),
        smallest_size=75,
    )
}
