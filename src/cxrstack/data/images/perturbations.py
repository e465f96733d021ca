"""What happens to a radiograph on its way between machines. None of it should change a label."""

import io
from collections.abc import Callable

import numpy as np
from PIL import Image


def jpeg(image: Image.Image, quality: int) -> Image.Image:
    saved = io.BytesIO()
    image.save(saved, "JPEG", quality=quality)
    return Image.open(saved).convert("L")


def crop(image: Image.Image, left: float, top: float, right: float, bottom: float) -> Image.Image:
    """Cut the given share from each side."""
    width, height = image.size
    return image.crop((width * left, height * top, width * (1 - right), height * (1 - bottom)))


def resize(
    image: Image.Image, longest: int, method: Image.Resampling = Image.Resampling.BILINEAR
) -> Image.Image:
    width, height = (max(1, round(side * longest / max(image.size))) for side in image.size)
    return image.resize((width, height), method)


def gamma(image: Image.Image, exponent: float) -> Image.Image:
    return image.point(np.rint(255 * np.linspace(0, 1, 256) ** exponent).astype(int).tolist())


# The crop takes 5% from every side: the harsher reading of "cropped by 5%".
STABILITY_CHECKS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "jpeg_75": lambda image: jpeg(image, 75),
    "crop_5_percent": lambda image: crop(image, 0.05, 0.05, 0.05, 0.05),
    "resize_256": lambda image: resize(image, 256),
}
