"""Grad-CAM: where in an image a network finds its evidence for a class."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from cxrstack.data.images.framing import Framing

Plane = NDArray[np.float32]
STRONGEST_TINT = 0.6


@dataclass(frozen=True)
class HeatMaps:
    """Each member's map has the shape of `image`, and its mean is that member's logit."""

    image: Image.Image
    members: dict[str, Plane]

    @property
    def ensemble(self) -> Plane:
        return np.mean(list(self.members.values()), axis=0)

    def picture(self, member: str | None = None) -> Image.Image:
        """The image, tinted where the ensemble or one member finds evidence."""
        heat = (self.ensemble if member is None else self.members[member]).clip(0)
        heat = heat / max(heat.max(), 1e-9)
        colours = ImageOps.colorize(_grey(heat), "#7a0177", "#ffe600", mid="#f03b20")
        return Image.composite(colours, self.image.convert("RGB"), _grey(STRONGEST_TINT * heat))


def heat_map(depths: list[Plane], logit: float, size: tuple[int, int], fit: Framing) -> Plane:
    """The sum of one class's evidence at each pooled depth, on the grid of the last."""
    grid = sum(_resized(each, depths[-1].shape[::-1], Image.Resampling.BOX) for each in depths)
    grid = np.asarray(grid - np.mean(grid) + logit, np.float32)
    seen = np.array(size) / max(size) if fit == "pad" else np.ones(2)
    box = np.concatenate([1 - seen, 1 + seen]) * len(grid) / 2
    return _resized(grid, size, Image.Resampling.BICUBIC, tuple(box))


def _resized(
    plane: Plane, size: tuple[int, ...], method: Image.Resampling, box: tuple | None = None
) -> Plane:
    return np.asarray(Image.fromarray(plane).resize(size, method, box))  # type: ignore[arg-type]


def _grey(shares: Plane) -> Image.Image:
    return Image.fromarray((255 * shares).astype(np.uint8))
