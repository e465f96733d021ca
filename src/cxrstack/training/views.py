"""What the trained part of a network is fed: views of images, seen through the frozen front.

View 0 is the image as it is, and each further view is one fixed draw of the augmentation. The
front runs once for each, and its activations are kept at eight bits a value.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cxrstack.cache import WorkCache
from cxrstack.data.dataset import ImageLoader
from cxrstack.data.images.framing import frame
from cxrstack.files import digest
from cxrstack.networks.device import Device
from cxrstack.networks.engine import Arrays, Engine
from cxrstack.networks.exporting import export_front
from cxrstack.networks.runtime import keras
from cxrstack.networks.tuned import for_training, run
from cxrstack.parallel import chunks, prefetch
from cxrstack.terminal import progress
from cxrstack.training.settings import ModelSettings

View = tuple[str, int]  # an image's key, and the number of its view
CHUNK = 32


@dataclass(frozen=True)
class Front:
    run: Callable[[NDArray[np.float32]], Arrays]
    shapes: list[tuple[int, ...]]

    @classmethod
    def on(cls, device: Device, model: keras.Model) -> Self:
        shapes = [output.shape[1:] for output in model.outputs]
        if device.gpus:
            copy = for_training(model, device.policy)
            return cls(lambda pixels: run(copy, [pixels]), shapes)
        return cls(Engine(export_front(model), "auto" if device.bfloat16 else "float32"), shapes)


class Views:
    """`front_key` is the hash of all that the front depends on."""

    def __init__(
        self,
        settings: ModelSettings,
        load: ImageLoader,
        front: Front | None,
        front_key: str,
        cache: WorkCache,
    ):
        self.settings, self.load, self.cache, self.front = settings, load, cache, front
        self.shapes = front.shapes if front else []
        self.front_key = digest(front_key, self.shapes)
        self.record = _record_type(self.shapes)

    def batch(self, views: list[View], keep: bool) -> Arrays:
        if not self.front:
            return [self._pixels(views)]
        if not keep:
            return self.front.run(self._pixels(views))
        entries = {view: self.cache.get("activations", self._key(view)) for view in views}
        if missing := [view for view in entries if len(entries[view]) != self.record.itemsize]:
            entries |= self._keep(self.front, missing)
        records = np.frombuffer(b"".join(entries[view] for view in views), self.record)
        return [records[f"values{at}"] * records[f"scale{at}"] for at in range(len(self.shapes))]

    def prepare(self, views: list[View], title: str) -> None:
        """Run the front ahead of training, unless the cache is too small for the views."""
        if not (front := self.front) or not self.cache.holds(len(views) * self.record.itemsize):
            return
        with self.cache.lock(self.front_key):
            missing = [view for view in views if not self.cache.has("activations", self._key(view))]
            parts = [missing[part.start : part.stop] for part in chunks(len(missing), CHUNK)]
            for _ in progress(prefetch(lambda p: self._keep(front, p), parts), title, len(parts)):
                pass

    def pooled(self, views: list[View]) -> NDArray[np.float32]:
        """A row of the front's outputs for each view, each averaged over the image."""

        def rows(part: range) -> NDArray[np.float32]:
            outputs = self.batch(views[part.start : part.stop], keep=True)
            return np.hstack([each.mean((1, 2)) if each.ndim == 4 else each for each in outputs])

        return np.concatenate(list(prefetch(rows, chunks(len(views), CHUNK))))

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

    def _keep(self, front: Front, views: list[View]) -> dict[View, bytes]:
        records = np.zeros(len(views), self.record)
        for at, values in enumerate(front.run(self._pixels(views))):
            if values.ndim == 2:  # pooled features are small, and are kept whole
                records[f"values{at}"], records[f"scale{at}"] = values, 1
            else:
                scale = np.abs(values).max(axis=(1, 2), keepdims=True).clip(1e-6) / 127
                values /= scale
                records[f"values{at}"], records[f"scale{at}"] = np.rint(values, out=values), scale
        entries = {view: record.tobytes() for view, record in zip(views, records, strict=True)}
        for view, entry in entries.items():
            self.cache.put("activations", self._key(view), entry)
        return entries


def _record_type(shapes: list[tuple[int, ...]]) -> np.dtype[Any]:
    """One image's activations: for each tensor, its values and a scale for each channel."""
    fields = []
    for at, shape in enumerate(shapes):
        maps = len(shape) == 3
        fields.append((f"values{at}", "i1" if maps else "f4", shape))
        fields.append((f"scale{at}", "f4", (1, 1, shape[-1]) if maps else (1,)))
    return np.dtype(fields, align=True)
