"""Bring an image to a network's input size. Training and prediction share this."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

Pixels = NDArray[np.uint8]
Framing = Literal["stretch", "pad"]


def frame(image: Image.Image, size: int, fit: Framing) -> Pixels:
    """`(size, size, 1)` pixels: stretched to the square, or padded to it with black."""
    if fit == "pad":
        image = ImageOps.pad(image, (size, size), Image.Resampling.BILINEAR, color=0)
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR))[..., None]
