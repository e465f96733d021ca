"""Xception, which only Keras has weights for. A block is one residual module, or the exit."""

from cxrstack.networks.backbone import PLUS_MINUS_ONE, Backbone, KerasApplication

BACKBONES = {
    "xception": Backbone(
        block_count=13,
        keras=KerasApplication("Xception", r"add(_\d+)?|block14_sepconv2_act", PLUS_MINUS_ONE),
        smallest_size=71,
    )
}
