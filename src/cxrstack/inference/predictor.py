"""The one predictor, behind the command line and Python."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cxrstack.data.images.reading import Unreadable, read_radiograph, to_eight_bits, to_grey
from cxrstack.errors import UserError
from cxrstack.inference.folder import network_file, read_manifest
from cxrstack.parallel import prefetch
from cxrstack.stacking.ensemble import Ensemble

Source = str | os.PathLike[str] | Image.Image | NDArray[Any]
CHUNK = 64


@dataclass(frozen=True)
class Prediction:
    status: Literal["ok", "unreadable"]
    label: str | None
    probabilities: dict[str, float]
    problem: str = ""


class Predictor:
    def __init__(self, folder: Path):
        self.manifest = read_manifest(folder)
        self.classes = self.manifest.classes
        self.ensemble = Ensemble.load(folder)

        from cxrstack.networks.device import chosen_precision  # TensorFlow: after the quick checks
        from cxrstack.networks.scoring import Scorer

        try:
            self.scorers = {
                member: Scorer(
                    folder / network_file(member), how.fit, chosen_precision(how.precision)
                )
                for member, how in self.manifest.members.items()
            }
        except (ValueError, TypeError) as error:  # among them a layer that holds code
            raise UserError(
                f"{folder} holds a network that cxrstack did not write: train it again."
            ) from error

    def predict(self, images: Source | Iterable[Source]) -> list[Prediction]:
        """One prediction for each path, Pillow image or array."""
        return list(self.stream([images] if _is_one(images) else images))  # type: ignore[list-item, arg-type]

    def stream(self, images: Iterable[Source]) -> Iterator[Prediction]:
        prepared = prefetch(self._prepare, images)
        while chunk := list(islice(prepared, CHUNK)):
            answers = self._answer([image for image in chunk if isinstance(image, Image.Image)])
            for image in chunk:
                if isinstance(image, Unreadable):
                    yield Prediction("unreadable", None, {}, str(image))
                else:
                    yield next(answers)

    def _answer(self, images: list[Image.Image]) -> Iterator[Prediction]:
        scores = {member: scorer(images)[0] for member, scorer in self.scorers.items()}
        for row in self.ensemble.predict(scores):
            probabilities = dict(zip(self.classes, row.tolist(), strict=True))
            yield Prediction("ok", self.classes[row.argmax()], probabilities)

    def _prepare(self, source: Source) -> Image.Image | Unreadable:
        preparation = self.manifest.preparation
        if isinstance(source, str | os.PathLike):
            try:
                image = read_radiograph(Path(source)).image
                return preparation.apply(image, preparation.mask_for(Path(source)))
            except Unreadable as error:
                return error
        if preparation.lungs != "whole":
            raise UserError(
                "This model needs lung masks: give it paths with a masks/ folder beside theirs."
            )
        if isinstance(source, np.ndarray):
            source = Image.fromarray(to_eight_bits(source))
        return preparation.apply(to_grey(source))


def _is_one(images: object) -> bool:
    if isinstance(images, np.ndarray):
        return images.ndim == 2 or (images.ndim == 3 and images.shape[-1] <= 4)
    return isinstance(images, str | os.PathLike | Image.Image)
