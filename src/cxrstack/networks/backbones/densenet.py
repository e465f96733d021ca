"""DenseNets. A block is one dense layer or one transition."""

from collections.abc import Iterator
from functools import partial

from cxrstack.networks.backbone import IMAGENET, Backbone, KerasApplication, Tensor, Timm
from cxrstack.networks.parts import concatenate, conv, layer, norm, relu, stem

GROWTH = 32
KERAS_BLOCK_ENDS = r"conv\d_block\d+_concat|pool\d_pool|relu"


def dense_layer(x: Tensor, name: str) -> Tensor:
    new = conv(relu(norm(x, f"{name}.norm1")), f"{name}.conv1", 4 * GROWTH, 1)
    new = conv(relu(norm(new, f"{name}.norm2")), f"{name}.conv2", GROWTH, 3)
    return concatenate(x, new)


def transition(x: Tensor, name: str) -> Tensor:
    # Pooling and a 1×1 convolution commute, and pooling first is a quarter of the work.
    pooled = layer("AveragePooling2D", 2)(relu(norm(x, f"{name}.norm")))
    return conv(pooled, f"{name}.conv", x.shape[-1] // 2, 1)


def blocks(x: Tensor, depths: tuple[int, ...]) -> Iterator[Tensor]:
    x = stem(x, "features.conv0", "features.norm0")
    for stage, depth in enumerate(depths, 1):
        for index in range(1, depth + 1):
            x = dense_layer(x, f"features.denseblock{stage}.denselayer{index}")
            yield x
        if stage < len(depths):
            x = transition(x, f"features.transition{stage}")
            yield x
    yield relu(norm(x, "features.norm5"))


def densenet(depth: int, depths: tuple[int, ...]) -> Backbone:
    return Backbone(
        block_count=sum(depths) + len(depths),
        timm=Timm(f"timm/densenet{depth}.tv_in1k", partial(blocks, depths=depths)),
        keras=KerasApplication(f"DenseNet{depth}", KERAS_BLOCK_ENDS, IMAGENET),
    )


BACKBONES = {
    "densenet121": densenet(121, (6, 12, 24, 16)),
    "densenet201": densenet(201, (6, 12, 48, 32)),
}
