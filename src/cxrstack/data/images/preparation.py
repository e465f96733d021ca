"""From a file to the image that networks are given. Training and prediction share this."""

from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image
from pydantic import Field

from cxrstack.data.images import perturbations
from cxrstack.data.images.reading import Unreadable, read_radiograph
from cxrstack.settings import Settings

MASK_FOLDERS = [
    spelling
    for name in ("masks", "mask", "lung masks", "lung_masks")
    for spelling in (name, name.title(), name.capitalize(), name.upper())
]
CROP_MARGIN = 0.05


def find_mask(path: Path, named: str = "") -> Path | None:
    """An image's lung mask: the one that a table names, or its namesake in `masks/` next door."""
    if named:
        return Path(named)
    folders = (path.parent.parent / folder for folder in MASK_FOLDERS)
    found = (folder / name for folder in folders for name in (path.name, f"{path.stem}.png"))
    return next(filter(Path.is_file, found), None)


def read_mask(path: Path, size: tuple[int, int]) -> Image.Image:
    """White on the lungs."""
    try:
        mask = read_radiograph(path).image.resize(size, Image.Resampling.NEAREST)
    except Unreadable as error:
        raise Unreadable(f"its lung mask {path} is {error}") from error
    half = np.asarray(mask).max() / 2  # masks are saved with 0 and 1 as often as 0 and 255
    return mask.point([255 * int(level > half) for level in range(256)])


class Preparation(Settings):
    max_side: int = Field(default=320, ge=32, le=2048)
    lungs: Literal["whole", "crop", "mask"] = "whole"

    def mask_for(self, path: Path, named: str = "") -> Path | None:
        """The lung mask, if one is needed."""
        if self.lungs == "whole":
            return None
        if mask := find_mask(path, named):
            return mask
        raise Unreadable(f"no lung mask in {path.parent.parent / MASK_FOLDERS[0]}")

    def apply(self, image: Image.Image, mask: Path | None = None) -> Image.Image:
        if mask:
            image = self._lungs_only(image, mask)
        if max(image.size) > self.max_side:
            image = perturbations.resize(image, self.max_side)
        return image

    def _lungs_only(self, image: Image.Image, path: Path) -> Image.Image:
        mask = read_mask(path, image.size)
        if not (box := mask.getbbox()):
            raise Unreadable(f"its lung mask {path} is empty")
        if self.lungs == "mask":
            return Image.composite(image, Image.new("L", image.size), mask)
        margin = round(CROP_MARGIN * max(image.size))
        left, top = (max(0, edge - margin) for edge in box[:2])
        return image.crop(
            (left, top, min(image.width, box[2] + margin), min(image.height, box[3] + margin))
        )
