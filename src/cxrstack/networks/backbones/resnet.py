"""ResNets. A block is one residual block."""

from collections.abc import Iterator
from functools import partial

from cxrstack.networks.backbone import CAFFE, Backbone, KerasApplication, Tensor, Timm
from cxrstack.networks.parts import conv, layer, norm, relu, stem


def residual_block(x: Tensor, name: str, width: int, stride: int, bottleneck: bool) -> Tensor:
    plan = (
        [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
        if bottleneck
        else [(width, 3, stride), (width, 3, 1)]
    )
    branch = x
    for number, (filters, kernel, step) in enumerate(plan, 1):
        branch = relu(branch) if number > 1 else branch
        branch = conv(branch, f"{name}.conv{number}", filters, kernel, step)
        branch = norm(branch, f"{name}.bn{number}")
    if x.shape[-1] != branch.shape[-1]:
        x = conv(x, f"{name}.downsample.0", branch.shape[-1], 1, stride)
        x = norm(x, f"{name}.downsample.1")
    return relu(layer("Add")([branch, x]))


def blocks(x: Tensor, depths: tuple[int, ...], bottleneck: bool) -> Iterator[Tensor]:
    x = stem(x, "conv1", "bn1")
    for stage, depth in enumerate(depths):
        for index in range(depth):
            stride = 2 if stage > 0 and index == 0 else 1
            x = residual_block(x, f"layer{stage + 1}.{index}", 64 * 2**stage, stride, bottleneck)
            yield x


BACKBONES = {
    "resnet18": Backbone(
        block_count=8,
        timm=Timm("timm/resnet18.a1_in1k", partial(blocks, depths=(2, 2, 2, 2), bottleneck=False)),
    ),
    "resnet50": Backbone(
        block_count=16,
        timm=Timm("timm/resnet50.a1_in1k", partial(blocks, depths=(3, 4, 6, 3), bottleneck=True)),
        keras=KerasApplication("ResNet50", r"conv\d_block\d_out", CAFFE),
    ),
}
