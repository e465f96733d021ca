"""What happens to a radiograph on its way between machines. None of it should change a label."""

import io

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
