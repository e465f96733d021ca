"""Changed copies of test images, which the trained ensemble scores again."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd
from PIL import Image, ImageOps

from cxrstack.data.dataset import ImageLoader
from cxrstack.data.images import perturbations
from cxrstack.data.images.preparation import Preparation, find_mask, read_mask
from cxrstack.data.images.reading import Unreadable, read_radiograph

COVERED = "lungs_covered"
BOX_MARGIN = 0.1  # of each side is left showing
FEWEST_OF_A_CLASS = 20
# None of these should change a label.
STABILITY_CHECKS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "jpeg": lambda image: perturbations.jpeg(image, 75),
    "resize": lambda image: perturbations.resize(image, round(0.85 * max(image.size))),
    "crop": lambda image: perturbations.crop(image, 0.05, 0.05, 0.05, 0.05),
    "gamma": lambda image: perturbations.gamma(image, 1.2),
}


def sample_of(test: pd.DataFrame, count: int) -> list[str]:
    """The rows are in the order of their hashes, which is as good as random."""
    rare = test.groupby("label").head(min(FEWEST_OF_A_CLASS, count // test.label.nunique()))
    return pd.concat([rare, test]).image.drop_duplicates().head(count).tolist()


def covered(
    files: pd.DataFrame, load: ImageLoader, preparation: Preparation
) -> tuple[list[Image.Image], str]:
    """The images with their lungs black, and what by. One kind of cover serves for all of them."""
    images = []
    for path, named in zip(files.path, files["mask"], strict=True):
        if not (image := _behind_its_mask(Path(path), named, preparation)):
            box = f"a black box over the middle {1 - 2 * BOX_MARGIN:.0%} of the height and width"
            return [_behind_a_box(load(key)) for key in files.index], box
        images.append(image)
    return images, "their masks, in black"


def _behind_a_box(image: Image.Image) -> Image.Image:
    image = image.copy()
    near, far = ([round(at * side) for side in image.size] for at in (BOX_MARGIN, 1 - BOX_MARGIN))
    image.paste(0, (near[0], near[1], far[0], far[1]))
    return image


def _behind_its_mask(path: Path, named: str, preparation: Preparation) -> Image.Image | None:
    """The prepared image with its lungs black, if it has a mask that marks them."""
    if not (file := find_mask(path, named)):
        return None
    try:
        image = read_radiograph(path).image
        if not (lungs := read_mask(file, image.size)).getbbox():
            return None
    except Unreadable:
        return None
    image = Image.composite(image, Image.new("L", image.size), ImageOps.invert(lungs))
    return preparation.apply(image, preparation.mask_for(path, named))
