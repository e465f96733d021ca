"""The one predictor, behind the report, the command line, Python, the page and MLflow."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from cxrstack.data.images.depth import to_eight_bits
from cxrstack.data.images.reading import Unreadable, read_radiograph, to_grey
from cxrstack.errors import UserError
from cxrstack.inference.folder import Model, foreign
from cxrstack.inference.heat import HeatMaps, heat_map
from cxrstack.networks.scoring import Scorer
from cxrstack.parallel import prefetch
from cxrstack.stacking.learner import logits
from cxrstack.stacking.scores import Probabilities
from cxrstack.stacking.thresholds import decide

Source = str | os.PathLike[str] | Image.Image | NDArray[Any]
CHUNK = 32


@dataclass(frozen=True)
class Prediction:
    """Only the status `ok` has a label. An `unfamiliar` image still has its scores."""

    status: Literal["ok", "unfamiliar", "unreadable"]
    label: str | None
    probabilities: dict[str, float]
    problem: str = ""
    members: dict[str, dict[str, float]] = field(default_factory=dict)
    heat: HeatMaps | None = field(default=None, repr=False, compare=False)

    def as_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "heat"}


def scores_of(predictions: Iterable[Prediction]) -> Probabilities:
    return np.array([list(each.probabilities.values()) for each in predictions])


class Predictor:
    def __init__(self, model: Model, decline: bool = True):
        self.model, self.manifest, self.classes = model, model.manifest, model.manifest.classes
        self.familiarity = model.familiarity if decline else None

        def scorer(member: str) -> Scorer:
            how = self.manifest.members[member]
            return Scorer(model.graphs[member], how.fit, how.precision)

        self.scorers = dict(zip(model.graphs, prefetch(scorer, model.graphs), strict=True))

    @classmethod
    def open(cls, folder: Path, decline: bool = True) -> Self:
        model = Model.load(folder)
        try:
            return cls(model, decline)
        except RuntimeError as error:  # OpenVINO's, for a graph that it cannot read
            raise foreign(folder) from error

    def predict(
        self, images: Source | Iterable[Source], heat_maps: bool = False
    ) -> list[Prediction]:
        """One prediction for each path, Pillow image or array."""
        return list(self.stream([images] if _is_one(images) else images, heat_maps))  # type: ignore[list-item, arg-type]

    def stream(self, images: Iterable[Source], heat_maps: bool = False) -> Iterator[Prediction]:
        """The same in order, with only a few images in memory at a time."""
        return self.answer(prefetch(self._prepare, images), heat_maps)

    def answer(
        self, prepared: Iterable[Image.Image | Unreadable], heat_maps: bool = False
    ) -> Iterator[Prediction]:
        """For images that have been through the model's preparation."""
        remaining = iter(prepared)
        batches = iter(lambda: list(islice(remaining, CHUNK)), [])
        # One chunk is resized and blended while the networks run on the other.
        for answers in prefetch(lambda chunk: self._chunk(chunk, heat_maps), batches, threads=2):
            yield from answers

    def _chunk(self, chunk: list[Image.Image | Unreadable], heat_maps: bool) -> list[Prediction]:
        answers = self._answers(
            [each for each in chunk if isinstance(each, Image.Image)], heat_maps
        )
        return [
            Prediction("unreadable", None, {}, str(each))
            if isinstance(each, Unreadable)
            else next(answers)
            for each in chunk
        ]

    def _answers(self, images: list[Image.Image], heat_maps: bool) -> Iterator[Prediction]:
        scores, features = {}, {}
        for member, scorer in self.scorers.items():
            scores[member], features[member] = scorer(images)
        blended = self.model.ensemble.predict(scores)
        labels = decide(blended, self.manifest.threshold)
        declined = np.zeros(len(images), bool)
        if self.familiarity:
            declined = self.familiarity.declines(features, scores)
        heat = self._heat(images, scores, labels) if heat_maps else [None] * len(images)
        for at, label in enumerate(labels):
            yield Prediction(
                status="unfamiliar" if declined[at] else "ok",
                label=None if declined[at] else self.classes[label],
                probabilities=self._named(blended[at]),
                members={member: self._named(each[at]) for member, each in scores.items()},
                heat=heat[at],
            )

    def _heat(
        self, images: list[Image.Image], scores: dict[str, Probabilities], labels: NDArray[np.int64]
    ) -> Sequence[HeatMaps]:
        heat = [HeatMaps(image, {}) for image in images]
        for member, scorer in self.scorers.items():
            evidence, leads = scorer.evidence(images), logits(scores[member])
            for at, (maps, label) in enumerate(zip(heat, labels, strict=True)):
                depths = [each[at, label] for each in evidence]
                maps.members[member] = heat_map(
                    depths, leads[at, label], maps.image.size, scorer.fit
                )
        return heat

    def _named(self, scores: Probabilities) -> dict[str, float]:
        return dict(zip(self.classes, scores.tolist(), strict=True))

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
            if not (_is_one(source) and source.size):
                raise UserError(
                    f"An array of shape {source.shape} is no image: give it the shape "
                    "(height, width) or (height, width, channels)."
                )
            source = Image.fromarray(to_eight_bits(source))
        if not isinstance(source, Image.Image):
            raise UserError(f"A {type(source).__name__} is no image: give a path, image or array.")
        return preparation.apply(to_grey(source))


def _is_one(images: object) -> bool:
    if isinstance(images, np.ndarray):
        return images.ndim == 2 or (images.ndim == 3 and images.shape[-1] <= 4)
    return isinstance(images, str | os.PathLike | Image.Image)
