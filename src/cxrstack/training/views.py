"""What the trained part of a network is fed: views of images, seen through the frozen front.

View 0 is the image as it is, and each further view is one fixed draw of the augmentation. The
front runs once for each view, and its activations are kept on disk at eight bits a value.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from cxrstack.cache import WorkCache
from cxrstack.data.dataset import ImageLoader
from cxrstack.data.images.framing import frame
from cxrstack.files import digest
from cxrstack.networks.runtime import keras
from cxrstack.networks.scoring import BATCH, Arrays, run
from cxrstack.parallel import chunks, prefetch
from cxrstack.terminal import progress, say
from cxrstack.training.settings import ModelSettings

Numbers = Sequence[int] | NDArray[np.int64]


class Views(ExitStack):
    """`front` is ready for inference. `count` views are kept; with None, none is."""

    def __init__(
        self,
        images: list[str],
        load: ImageLoader,
        settings: ModelSettings,
        front: keras.Model | None,
        count: int | None,
    ):
        super().__init__()
        self.images, self.load, self.settings = images, load, settings
        self.front, self.count = front, count
        self.files: list[BinaryIO] = []
        self.shapes = [output.shape[1:] for output in front.outputs] if front else []
        self.record = _record_type(self.shapes)

    def keep(self, cache: WorkCache, front_key: str, title: str) -> None:
        """Open as many views as the cache has room for. The rest are worked out when needed."""
        if not (self.front and self.count):
            return
        size = len(self.images) * self.record.itemsize
        fitting = min(self.count, cache.allowance() // size)
        if fitting < self.count:
            say(f"{title}: {fitting} of {self.count} views fit in the cache, so this is slower.")
        for view in range(fitting):
            augmentation = dict(self.settings.augmentation) if view else None
            key = digest(front_key, self.images, view, augmentation)
            write = partial(
                self._write, view, f"{title}, frozen front, view {view + 1} of {fitting}"
            )
            self.files.append(self.enter_context(cache.open("activations", key, size, write)))

    def batch(self, rows: Numbers, views: Numbers) -> Arrays:
        if not (self.front and self.count):
            pixels = self._pixels(rows, views)
            return run(self.front, [pixels]) if self.front else [pixels]
        rows, views = np.asarray(rows), np.asarray(views)
        records = np.empty(len(rows), self.record)
        kept = views < len(self.files)
        for at in np.flatnonzero(kept):
            # Read, not mapped: mapped pages would count as this process's memory.
            file = self.files[views[at]]
            file.seek(rows[at] * self.record.itemsize)
            file.readinto(records[at : at + 1].view(np.uint8))  # type: ignore[attr-defined]
        if not kept.all():
            records[~kept] = self._encode(self._pixels(rows[~kept], views[~kept]))
        return [records[f"values{at}"] * records[f"scale{at}"] for at in range(len(self.shapes))]

    def _pixels(self, rows: Numbers, views: Numbers) -> NDArray[np.float32]:
        framed = []
        for row, view in zip(rows, views, strict=True):
            image = self.load(self.images[row])
            if view:
                # Seeded by the image, not by the run, so that every run shares the views.
                random = np.random.default_rng([int(self.images[row], 16), view])
                image = self.settings.augmentation.apply(image, random)
            framed.append(frame(image, self.settings.size, self.settings.fit))
        return np.stack(framed, dtype=np.float32)

    def _encode(self, pixels: NDArray[np.float32]) -> NDArray[Any]:
        records = np.empty(len(pixels), self.record)
        for at, values in enumerate(run(self.front, [pixels])):
            if values.ndim == 2:  # pooled features are small, and are kept whole
                records[f"values{at}"], records[f"scale{at}"] = values, 1
            else:
                scale = np.abs(values).max(axis=(1, 2), keepdims=True).clip(1e-6) / 127
                values /= scale
                records[f"values{at}"], records[f"scale{at}"] = np.rint(values, out=values), scale
        return records

    def _write(self, view: int, title: str, file: BinaryIO) -> None:
        parts = chunks(len(self.images), BATCH)
        batches = prefetch(lambda part: self._pixels(part, [view] * len(part)), parts, threads=1)
        for pixels in progress(batches, title, len(parts)):
            file.write(self._encode(pixels).view(np.uint8).data)


def _record_type(shapes: list[tuple[int, ...]]) -> np.dtype[Any]:
    """One image's activations: for each tensor, its values and a scale for each channel."""
    fields = []
    for at, shape in enumerate(shapes):
        maps = len(shape) == 3
        fields.append((f"values{at}", "i1" if maps else "f4", shape))
        fields.append((f"scale{at}", "f4", (1, 1, shape[-1]) if maps else (1,)))
    return np.dtype(fields, align=True)
