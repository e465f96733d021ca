"""What the trained part of a network is fed: views of images, seen through the frozen front.

View 0 is the image as it is, and each further view is one fixed draw of the augmentation. The
front runs once for each, and its activations are kept at eight bits a value.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cxrstack import networks
from cxrstack.cache import WorkCache
from cxrstack.data import images
from cxrstack.data.dataset import ImageLoader
from cxrstack.data.images.framing import frame
from cxrstack.files import code_digest, digest, file_digest
from cxrstack.networks.device import Device
from cxrstack.networks.engine import Arrays, Engine
from cxrstack.networks.exporting import export_front
from cxrstack.networks.fast_copy import for_training, run
from cxrstack.networks.precision import Precision
from cxrstack.networks.runtime import keras
from cxrstack.networks.weights import weights_file
from cxrstack.parallel import chunks, prefetch
from cxrstack.terminal import progress
from cxrstack.training import augmentation
from cxrstack.training.settings import ModelSettings
from cxrstack.training.view_counts import view_counts

CODE = code_digest(*images.__path__, *networks.__path__, augmentation.__file__, __file__)
View = tuple[str, int]  # an image's key, and the number of its view
CHUNK = 32


@dataclass(frozen=True)
class Front:
    run: Callable[[NDArray[np.float32]], Arrays]
    shapes: list[tuple[int, ...]]

    @classmethod
    def on(cls, device: Device, model: keras.Model, precision: Precision) -> Self:
        shapes = [output.shape[1:] for output in model.outputs]
        if device.gpus:
            copy = for_training(model, device.policy)
            return cls(lambda pixels: run(copy, [pixels]), shapes)
        return cls(Engine(export_front(model), precision), shapes)


class Views:
    def __init__(
        self,
        settings: ModelSettings,
        load: ImageLoader,
        front: keras.Model | None,
        device: Device,
        cache: WorkCache,
    ):
        self.settings, self.load, self.cache = settings, load, cache
        self.front = front and Front.on(device, front, settings.precision)
        self.shapes = self.front.shapes if self.front else []
        self.record = _record_type(self.shapes)

        file = weights_file(settings)
        weights = settings.backbone, file and file_digest(file)
        pooled = [block for block in settings.pooled_blocks if block <= settings.frozen_blocks]
        layout = settings.size, settings.fit, settings.frozen_blocks, pooled, self.shapes
        self.front_key = digest(CODE, bool(device.gpus), device.policy, weights, layout)

    def counts(
        self, keys: list[str], labels: NDArray[np.int64], name: str
    ) -> NDArray[np.int64] | int | None:
        """How many views each image has. Behind a frozen front, all are then in the cache."""
        if (most := self.settings.views) is None or not self.front:
            return most
        if self.settings.augmentation == augmentation.Augmentation():
            most = 1

        def features() -> NDArray[np.float32]:
            views = [(key, min(1, most - 1)) for key in keys]
            self._prepare(views, f"{name}, finding the hard images")
            return np.concatenate(list(prefetch(self._pooled, chunks(views, CHUNK))))

        counts = view_counts(labels, self.settings, features).clip(max=most)
        views = [(key, at) for key, count in zip(keys, counts, strict=True) for at in range(count)]
        self._prepare(views, f"{name}, running the frozen front")
        return counts

    def batch(self, views: Sequence[View], keep: bool) -> Arrays:
        if not self.front:
            return [self._pixels(views)]
        if not keep:
            return self.front.run(self._pixels(views))
        entries = {view: self.cache.get("activations", self._key(view)) for view in views}
        if missing := [view for view in entries if len(entries[view]) != self.record.itemsize]:
            entries |= self._keep(self.front, missing)
        records = np.frombuffer(b"".join(entries[view] for view in views), self.record)
        return [records[f"values{at}"] * records[f"scale{at}"] for at in range(len(self.shapes))]

    def _prepare(self, views: list[View], title: str) -> None:
        """Run the front ahead of training, unless the cache is too small for the views."""
        if not (front := self.front) or not self.cache.holds(len(views) * self.record.itemsize):
            return
        with self.cache.lock(self.front_key):
            missing = [view for view in views if not self.cache.has("activations", self._key(view))]
            parts = chunks(missing, CHUNK)
            for _ in progress(prefetch(lambda p: self._keep(front, p), parts), title, len(parts)):
                pass

    def _pooled(self, views: Sequence[View]) -> NDArray[np.float32]:
        """A row of the front's outputs for each view, each averaged over the image."""
        outputs = self.batch(views, keep=True)
        return np.hstack([each.mean((1, 2)) if each.ndim == 4 else each for each in outputs])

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

    def _keep(self, front: Front, views: Sequence[View]) -> dict[View, bytes]:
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
