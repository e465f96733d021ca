"""From a file to the image that networks are given. Training and prediction share this."""

from pathlib import Path
from typing import Literal

from PIL import Image
from pydantic import Field

from cxrstack.data.images import perturbations
from cxrstack.data.images.reading import Unreadable, read_radiograph
from cxrstack.settings import Settings

MASK_FOLDERS = ("masks", "mask", "lung masks", "lung_masks")
CROP_MARGIN = 0.05


class Preparation(Settings):
    max_side: int = Field(default=320, ge=32, le=2048)
    lungs: Literal["whole", "crop", "mask"] = "whole"

    def mask_for(self, path: Path, named: str = "") -> Path | None:
        """The lung mask, if one is needed: a table's, or the namesake in `masks/` next door."""
        if self.lungs == "whole":
            return None
        if named:
            return Path(named)
        folders = (path.parent.parent / folder for folder in MASK_FOLDERS)
        found = (folder / name for folder in folders for name in (path.name, f"{path.stem}.png"))
        if mask := next(filter(Path.is_file, found), None):
            return mask
        raise Unreadable(f"no lung mask in {path.parent.parent / MASK_FOLDERS[0]}")

    def apply(self, image: Image.Image, mask: Path | None = None) -> Image.Image:
        if mask:
            image = self._lungs_only(image, mask)
        if max(image.size) > self.max_side:
            image = perturbations.resize(image, self.max_side)
        return image

    def _lungs_only(self, image: Image.Image, path: Path) -> Image.Image:
        try:
            mask = read_radiograph(path).image.resize(image.size, Image.Resampling.NEAREST)
        except Unreadable as error:
            raise Unreadable(f"its lung mask {path} is {error}") from error
        half = max(mask.tobytes()) / 2  # masks are saved with 0 and 1 as often as 0 and 255
        mask = mask.point([255 * (level > half) for level in range(256)])
        if not (box := mask.getbbox()):
            raise Unreadable(f"its lung mask {path} is empty")
        if self.lungs == "mask":
            return Image.composite(image, Image.new("L", image.size), mask)
        margin = round(CROP_MARGIN * max(image.size))
        left, top = (max(0, edge - margin) for edge in box[:2])
        return image.crop(
            (left, top, min(image.width, box[2] + margin), min(image.height, box[3] + margin))
        )
