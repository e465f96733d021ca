"""Random changes to a training image."""

import numpy as np
from PIL import Image, ImageOps
from pydantic import Field

from cxrstack.data.images import perturbations
from cxrstack.settings import Fraction, Settings

FILTERS = list(Image.Resampling)


class Augmentation(Settings):
    acquisition_noise: bool = False
    rotation: float = Field(default=0, ge=0, le=180)  # degrees
    shear: float = Field(default=0, ge=0, le=45)  # degrees
    zoom: Fraction = 0
    flip: bool = False

    def apply(self, image: Image.Image, random: np.random.Generator) -> Image.Image:
        if self.rotation or self.shear or self.zoom:
            image = self._warp(image, random)
        if self.flip and random.random() < 0.5:
            image = ImageOps.mirror(image)
        return acquisition_noise(image, random) if self.acquisition_noise else image

    def _warp(self, image: Image.Image, random: np.random.Generator) -> Image.Image:
        """As Keras's `ImageDataGenerator`: each axis has its own zoom, and edges are extended."""
        angle, shear = np.radians(random.uniform(-1, 1, 2) * (self.rotation, self.shear))
        matrix = (
            np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
            @ np.array([[1, -np.sin(shear)], [0, np.cos(shear)]])
            @ np.diag(random.uniform(1 - self.zoom, 1 + self.zoom, 2))
        )
        centre = np.array(image.size) / 2
        margin = int(np.ceil((np.abs(matrix) @ centre - centre).max().clip(0))) + 1
        extended = Image.fromarray(np.pad(np.asarray(image), margin, mode="edge"))
        affine = np.column_stack([matrix, centre + margin - matrix @ centre]).ravel().tolist()
        return extended.transform(
            image.size, Image.Transform.AFFINE, affine, Image.Resampling.BILINEAR
        )


def acquisition_noise(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """Redo what differs between collections, or a network learns how the files were resized."""
    image = perturbations.crop(image, *random.uniform(0, 0.1, 4))
    if random.random() < 0.5:
        longest = round(max(image.size) * random.uniform(0.75, 1.1))
        image = perturbations.resize(image, longest, FILTERS[random.integers(len(FILTERS))])
    image = perturbations.gamma(image, 1.25 ** random.uniform(-1, 1))
    if random.random() < 0.3:
        image = perturbations.jpeg(image, int(random.integers(65, 96)))
    return image
