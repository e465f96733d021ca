"""MobileNets. An inverted residual counts as two blocks: its expansion, and then the rest.

So a network can be cut off, or pooled, where it is widest.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from cxrstack.networks.backbone import Backbone, Tensor, Timm
from cxrstack.networks.parts import conv, depthwise, layer, norm


class Stage(NamedTuple):
    expansions: tuple[int, ...]  # the wide channels of each inverted residual
    width: int
    kernel: int = 3
    stride: int = 1
    activation: str = "relu6"
    squeezes: tuple[int, ...] = ()  # the channels of each one's gate, if it has one


V2 = [
    Stage((96, 144), 24, stride=2),
    Stage((144, 192, 192), 32, stride=2),
    Stage((192, 384, 384, 384), 64, stride=2),
    Stage((384, 576, 576), 96),
    Stage((576, 960, 960), 160, stride=2),
    Stage((960,), 320),
]
V3 = [
    Stage((64, 72), 24, 3, 2, "relu"),
    Stage((72, 120, 120), 40, 5, 2, "relu", squeezes=(24, 32, 32)),
    Stage((240, 200, 184, 184), 80, 3, 2, "hard_silu"),
    Stage((480, 672), 112, 3, 1, "hard_silu", squeezes=(120, 168)),
    Stage((672, 960, 960), 160, 5, 2, "hard_silu", squeezes=(168, 240, 240)),
]


def activated(x: Tensor, name: str, activation: str) -> Tensor:
    return layer("Activation", activation)(norm(x, name))


def gated(x: Tensor, name: str, squeezed: int) -> Tensor:
    """Squeeze and excitation."""
    gate = layer("GlobalAveragePooling2D", keepdims=True)(x)
    gate = layer("Conv2D", squeezed, 1, activation="relu", name=f"{name}.conv_reduce")(gate)
    expand = layer("Conv2D", x.shape[-1], 1, activation="hard_sigmoid", name=f"{name}.conv_expand")
    return layer("Multiply")([x, expand(gate)])


def plus_shortcut(x: Tensor, shortcut: Tensor) -> Tensor:
    return layer("Add")([x, shortcut]) if x.shape == shortcut.shape else x


def blocks(x: Tensor, stem: int, stem_activation: str, stages: list[Stage]) -> Iterator[Tensor]:
    x = activated(conv(x, "conv_stem", stem, 3, stride=2), "bn1", stem_activation)
    wide = depthwise(x, "blocks.0.0.conv_dw", 3)
    wide = activated(wide, "blocks.0.0.bn1", stages[0].activation)
    yield wide
    x = plus_shortcut(norm(conv(wide, "blocks.0.0.conv_pw", 16, 1), "blocks.0.0.bn2"), x)
    yield x
    for number, stage in enumerate(stages, 1):
        for index, expansion in enumerate(stage.expansions):
            name, stride = f"blocks.{number}.{index}", 1 if index else stage.stride
            wide = conv(x, f"{name}.conv_pw", expansion, 1)
            wide = activated(wide, f"{name}.bn1", stage.activation)
            yield wide
            wide = depthwise(wide, f"{name}.conv_dw", stage.kernel, stride)
            wide = activated(wide, f"{name}.bn2", stage.activation)
            if stage.squeezes:
                wide = gated(wide, f"{name}.se", stage.squeezes[index])
            narrow = conv(wide, f"{name}.conv_pwl", stage.width, 1)
            x = plus_shortcut(norm(narrow, f"{name}.bn3"), x)
            yield x


def mobilenet(repository: str, stem: int, stem_activation: str, stages: list[Stage]) -> Backbone:
    return Backbone(
        block_count=2 + 2 * sum(len(stage.expansions) for stage in stages),
        timm=Timm(
            repository, partial(blocks, stem=stem, stem_activation=stem_activation, stages=stages)
        ),
    )


BACKBONES = {
    "mobilenet_v2": mobilenet("timm/mobilenetv2_100.ra_in1k", 32, "relu6", V2),
    "mobilenet_v3": mobilenet("timm/mobilenetv3_large_100.ra_in1k", 16, "hard_silu", V3),
}
