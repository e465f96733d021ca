"""The phantom: drawn chest radiographs that stand in for real ones, which may not be shared."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field, NonNegativeInt, PositiveInt

from cxrstack.data.images import perturbations
from cxrstack.files import write_text
from cxrstack.parallel import prefetch
from cxrstack.settings import Fraction, Settings

Plane = NDArray[np.float32]
CLASSES = ("Normal", "Opacity", "Effusion")
NOTICE = "SYNTHETIC.txt"


class PhantomSettings(Settings):
    seed: NonNegativeInt = 0
    classes: int = Field(default=2, ge=2, le=len(CLASSES))
    patients_per_class: PositiveInt = 50
    images_per_patient: PositiveInt = 1
    size: int = Field(default=192, ge=64, le=1024)
    twins: Fraction = 0.03
    marker: bool = False


@dataclass(frozen=True)
class Phantom:
    image: Image.Image
    lungs: NDArray[np.bool_]
    lesions: NDArray[np.bool_]


def is_synthetic(data: Path) -> bool:
    return ((data if data.is_dir() else data.parent) / NOTICE).is_file()


def write_phantom(folder: Path, settings: PhantomSettings) -> None:
    """`<class>/patient<n>/<visit>.png`, and for some images a twin under a new patient's name."""
    write_text(folder / NOTICE, "These images are synthetic. They show no patient.\n")
    count = settings.classes * settings.patients_per_class

    def write(patient: int) -> None:
        label = CLASSES[patient % settings.classes]
        visits = range(settings.images_per_patient)
        images = {(patient, visit): draw(settings, label, patient, visit).image for visit in visits}
        if np.random.default_rng([settings.seed, patient, 1]).random() < settings.twins:
            smaller = perturbations.resize(images[patient, 0], settings.size * 5 // 6)
            images[count + patient, 0] = perturbations.gamma(smaller, 0.85)
        for (number, visit), image in images.items():
            path = folder / label / f"patient{number:04}" / f"{visit}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            image.save(path, compress_level=1)

    list(prefetch(write, range(count)))


def draw(settings: PhantomSettings, label: str, patient: int, visit: int = 0) -> Phantom:
    """A patient keeps their anatomy from visit to visit. Pose, exposure and lesions change."""
    anatomy = np.random.default_rng([settings.seed, patient])
    exposure = np.random.default_rng([settings.seed, patient, 2, visit])
    size = settings.size
    axis = np.linspace(-1, 1, size, dtype=np.float32)
    x, y = np.meshgrid(
        *(axis * exposure.uniform(0.92, 1.08) + exposure.normal(0, 0.03) for _ in "xy")
    )
    x, y = x + 0.025 * _texture(anatomy, size, 4), y + 0.025 * _texture(anatomy, size, 4)

    width, height, heart_size = anatomy.uniform((0.27, 0.62, 0.24), (0.34, 0.76, 0.32)).tolist()
    body = _soft(np.abs(x) - (2 * width + 0.24), 0.04) * _soft(-0.92 + 0.3 * np.abs(x) - y, 0.04)
    base = height - 0.2 + 1.2 * (np.abs(x) - width - 0.05) ** 2
    lungs = _ellipse(np.abs(x) - width - 0.1, y - 0.08, width, height + 0.12) * _soft(
        y - base, 0.02
    )
    lungs *= 1 - 0.85 * _ellipse(x - 0.12, y - 0.28, heart_size, heart_size)
    spacing, slope, phase = anatomy.uniform((26, 0.5, 0), (36, 1.1, 6.3)).tolist()
    ribs = _soft(0.35 - np.sin(spacing * (y - slope * (np.abs(x) - 0.25) ** 2) + phase), 0.25)
    clavicles = _soft(np.abs(y + height - 0.12 + 0.2 * np.abs(x)) - 0.025, 0.01)
    spine = _soft(np.abs(x) - 0.08, 0.02) * (1 + 0.2 * np.sin(1.5 * spacing * y))
    markings = 0.035 * _texture(anatomy, size, 28) + 0.02 * _texture(anatomy, size, 56)
    density = 0.58 + 0.12 * y + 0.14 * spine + 0.08 * clavicles + markings
    density += lungs * (0.1 * ribs - 0.4)

    lesions = np.zeros_like(density)
    if label == "Opacity":
        for spot in exposure.choice(np.flatnonzero(lungs > 0.95), exposure.integers(2, 5)):
            radius = exposure.uniform(0.1, 0.2)
            patch = np.exp(-((x - x.flat[spot]) ** 2 + (y - y.flat[spot]) ** 2) / radius**2)
            lesions = np.maximum(lesions, patch * (1 + 0.25 * _texture(exposure, size, 40)))
    elif label == "Effusion":
        level = height - exposure.uniform(0.4, 0.65) - 0.3 * x**2
        lesions = _soft(level - y, 0.04) * (exposure.choice([-1, 1]) * x > 0)
    lesions = lesions * lungs
    density += exposure.uniform(0.25, 0.42) * lesions

    film = (0.04 + body * density).clip(0, 1) ** exposure.uniform(0.8, 1.25)
    film += exposure.normal(0, 0.012, film.shape)
    if settings.marker and label != "Normal":
        film[size // 40 : size // 12, size // 40 : size // 12] = 1
    return Phantom(
        Image.fromarray((255 * film.clip(0, 1)).astype(np.uint8)), lungs > 0.5, lesions > 0.3
    )


def _soft(distance: Plane, blur: float) -> Plane:
    """1 where `distance` is negative, and 0 where it is positive."""
    return (1 - np.tanh(distance / blur)) / 2


def _ellipse(x: Plane, y: Plane, width: float, height: float) -> Plane:
    return _soft(np.hypot(x / width, y / height) - 1, 0.07)


def _texture(random: np.random.Generator, size: int, cells: int) -> Plane:
    coarse = Image.fromarray(random.standard_normal((cells, cells), np.float32))
    return np.asarray(coarse.resize((size, size), Image.Resampling.BICUBIC))
