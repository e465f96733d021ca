"""Run a trained network on images, without TensorFlow."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from PIL import Image
from scipy.special import softmax

from cxrstack.data.images.framing import Framing, Pixels, frame
from cxrstack.networks.engine import Arrays, Engine
from cxrstack.networks.precision import Precision
from cxrstack.parallel import chunks, prefetch
from cxrstack.terminal import progress

CHUNK = 32


class Scorer:
    def __init__(self, graph: bytes, fit: Framing, precision: Precision):
        self.graph, self.fit, self.precision = graph, fit, precision
        self.engine = Engine(graph, precision, ["logits", "features"])

    def __call__(self, images: Sequence[Image.Image]) -> Arrays:
        """Each image's class probabilities, and its pooled features."""
        logits, features = self.engine(self._framed(images))
        return [softmax(logits.astype(np.float64), axis=1), features]

    def over(self, keys: Sequence[str], load: Callable[[str], Image.Image], title: str) -> Arrays:
        """The same for many images, of which only a few are in memory at a time."""
        parts = chunks(keys, CHUNK)
        results = prefetch(lambda part: self(list(map(load, part))), parts, threads=2)
        return list(map(np.concatenate, zip(*progress(results, title, len(parts)), strict=True)))

    def evidence(self, images: Sequence[Image.Image]) -> Arrays:
        """For each depth that the head pools: maps by image and class, weighted by its gradient."""
        return self._explainer(self._framed(images))

    @cached_property
    def _explainer(self) -> Engine:
        return Engine(self.graph, self.precision, ["evidence"])

    def _framed(self, images: Sequence[Image.Image]) -> Pixels:
        return np.stack([frame(image, self.engine.size, self.fit) for image in images])
