"""What a network is, apart from how it is trained."""

from pathlib import Path
from typing import Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from cxrstack.data.images.framing import Framing
from cxrstack.files import repo_root
from cxrstack.networks.backbone import Backbone, KerasApplication, Timm
from cxrstack.plugins import collect
from cxrstack.settings import Fraction, Settings

BACKBONES: dict[str, Backbone] = collect("cxrstack.networks.backbones", "BACKBONES")
HUB_PREFIX = "hf://"
WEIGHTS_SUFFIXES = (".h5", ".safetensors")


class HeadLayer(Settings):
    """A ReLU layer, then batch normalisation, then dropout. Each is optional."""

    units: PositiveInt | None = None
    batch_norm: bool = False
    dropout: Fraction = 0


class NetworkSettings(Settings):
    backbone: str
    weights: str = "huggingface"
    weights_hash: str | None = None  # of a weights file, so that DVC sees a new one
    size: int = Field(default=224, le=1024)
    fit: Framing = "stretch"
    frozen_blocks: NonNegativeInt = 0
    trained_blocks: NonNegativeInt | None = None
    pooled_blocks: tuple[PositiveInt, ...] = ()
    head: tuple[HeadLayer, ...] = ()

    @property
    def depth(self) -> int:
        """The number of blocks used: the network is cut off behind them."""
        if self.trained_blocks is None:
            return BACKBONES[self.backbone].block_count
        return self.frozen_blocks + self.trained_blocks

    @property
    def weights_path(self) -> Path | None:
        """The user's own file, if the weights come from one."""
        return repo_root() / self.weights if self.weights.endswith(WEIGHTS_SUFFIXES) else None

    @property
    def layout(self) -> Timm | KerasApplication:
        """The family of the weights decides the layout."""
        backbone = BACKBONES[self.backbone]
        layout: Timm | KerasApplication | None
        if self.weights == "keras" or self.weights.endswith(".h5"):
            layout, other = backbone.keras, "huggingface"
        elif (
            self.weights == "huggingface"
            or self.weights_path
            or self.weights.startswith(HUB_PREFIX)
        ):
            layout, other = backbone.timm, "keras"
        else:
            raise ValueError(
                f"weights is {self.weights!r}: use huggingface, hf://<repository>, keras, "
                "or a .safetensors or .h5 file"
            )
        if layout is None:
            raise ValueError(f"{self.backbone} cannot load {self.weights!r}: set weights={other}")
        return layout

    @model_validator(mode="after")
    def _fits_the_backbone(self) -> Self:
        if self.backbone not in BACKBONES:
            raise ValueError(f"backbone is {self.backbone!r}: use one of {', '.join(BACKBONES)}")
        backbone = BACKBONES[self.backbone]
        if not max(1, self.frozen_blocks) <= self.depth <= backbone.block_count:
            raise ValueError(
                f"frozen_blocks and trained_blocks must add up to 1 to {backbone.block_count}, "
                f"the blocks of {self.backbone}"
            )
        if any(block >= self.depth for block in self.pooled_blocks):
            raise ValueError(f"pooled_blocks must come before the last block used, {self.depth}")
        if self.size < backbone.smallest_size:
            raise ValueError(f"size must be {backbone.smallest_size} or more for {self.backbone}")
        _ = self.layout
        return self
