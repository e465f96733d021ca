"""What the trained part of a network is fed: views of images, seen through the frozen front.

View 0 is the image as it is, and each further view is one fixed draw of the augmentation. The
front runs when a view is first needed, and its activations are kept at eight bits a value.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cxrstack.cache import WorkCache
from cxrstack.data.dataset import ImageLoader
from cxrstack.data.images.framing import frame
from cxrstack.files import digest
from cxrstack.networks.runtime import keras
from cxrstack.networks.scoring import Arrays, run
from cxrstack.training.settings import ModelSettings

View = tuple[str, int]  # an image's key, and the number of its view


class Views:
    """`front` is ready for inference, and `front_key` is the hash of all that it depends on."""

    def __init__(
        self,
        settings: ModelSettings,
        load: ImageLoader,
        front: keras.Model | None,
        front_key: str,
        cache: WorkCache,
    ):
        self.settings, self.load, self.cache = settings, load, cache
        self.front = front
        self.shapes = [output.shape[1:] for output in front.outputs] if front else []
        self.front_key = digest(front_key, self.shapes)
        self.record = _record_type(self.shapes)

    def batch(self, views: list[View], keep: bool) -> Arrays:
        if not self.front:
            return [self._pixels(views)]
        if not keep:
            return run(self.front, [self._pixels(views)])
        entries = {view: self.cache.get("activations", self._key(view)) for view in views}
        if missing := [view for view in entries if len(entries[view]) != self.record.itemsize]:
            for view, record in zip(missing, self._encode(self._pixels(missing)), strict=True):
                entries[view] = record.tobytes()
                self.cache.put("activations", self._key(view), entries[view])
        records = np.frombuffer(b"".join(entries[view] for view in views), self.record)
        return [records[f"values{at}"] * records[f"scale{at}"] for at in range(len(self.shapes))]

    def _key(self, view: View) -> str:
        return digest(self.front_key, view, dict(self.settings.augmentation) if view[1] else None)

    def _pixels(self, views: Iterable[View]) -> NDArray[np.float32]:
        framed = []
        for key, number in views:
            image = self.load(key)
            if number:
                # Seeded by the image, not by the run, so that runs share their views.
                random = np.random.default_rng([int(key, 16), number])
                image = self.settings.augmentation.apply(image, random)
            framed.append(frame(image, self.settings.size, self.settings.fit))
        return np.stack(framed, dtype=np.float32)

    def _encode(self, pixels: NDArray[np.float32]) -> NDArray[Any]:
        records = np.zeros(len(pixels), self.record)
        for at, values in enumerate(run(self.front, [pixels])):
            if values.ndim == 2:  # pooled features are small, and are kept whole
                records[f"values{at}"], records[f"scale{at}"] = values, 1
            else:
                scale = np.abs(values).max(axis=(1, 2), keepdims=True).clip(1e-6) / 127
                values /= scale
                records[f"values{at}"], records[f"scale{at}"] = np.rint(values, out=values), scale
        return records


def _record_type(shapes: list[tuple[int, ...]]) -> np.dtype[Any]:
    """One image's activations: for each tensor, its values and a scale for each channel."""
    fields = []
    for at, shape in enumerate(shapes):
        maps = len(shape) == 3
        fields.append((f"values{at}", "i1" if maps else "f4", shape))
        fields.append((f"scale{at}", "f4", (1, 1, shape[-1]) if maps else (1,)))
    return np.dtype(fields, align=True)
