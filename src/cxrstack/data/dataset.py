"""The split as the later stages see it: no paths, so moving or renaming files retrains nothing."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from cxrstack.data.images.framing import Pixels
from cxrstack.data.images.reading import Unreadable
from cxrstack.data.images.store import THUMBNAIL_SIDE, ImageStore, Stored
from cxrstack.errors import UserError
from cxrstack.files import digest, read_json, write_json
from cxrstack.parallel import in_threads

COLUMNS = ["image", "label", "group", "split"]
ImageLoader = Callable[[str], Image.Image]


@dataclass(frozen=True)
class Dataset:
    rows: pd.DataFrame  # `label` is an index into `classes`
    classes: list[str]  # of two, the positive one is last
    weighted: bool
    synthetic: bool

    @classmethod
    def from_split(
        cls, images: pd.DataFrame, classes: list[str], weighted: bool, synthetic: bool
    ) -> Self:
        rows = images.assign(label=images.label.map(classes.index))[COLUMNS]
        return cls(rows.sort_values(COLUMNS, ignore_index=True), classes, weighted, synthetic)

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = read_json(path)
        return cls(**stored | {"rows": pd.DataFrame(stored["rows"])})

    def save(self, path: Path) -> None:
        write_json(path, vars(self) | {"rows": self.rows.to_dict("list")})

    @property
    def hash(self) -> str:
        return digest(self.rows.to_dict("list"), self.classes, self.weighted)

    def part(self, split: str) -> pd.DataFrame:
        return self.rows[self.rows.split == split].reset_index(drop=True)

    def weights(self, part: pd.DataFrame) -> NDArray[np.float32]:
        """One for each row, with mean 1. Weighted, every class has the same sum."""
        counts = part.label.map(part.label.value_counts()).to_numpy(np.float32)
        inverse = 1 / counts if self.weighted else np.ones_like(counts)
        return inverse / inverse.mean()


def image_loader(ingested: pd.DataFrame, store: ImageStore) -> ImageLoader:
    """Load images by their key, from the store or else from the user's files."""
    files = dict(
        zip(ingested.image, zip(ingested.path, ingested["mask"], strict=True), strict=True)
    )
    return lambda key: _unchanged(store, key, *files[key]).image


def thumbnails_of(ingested: pd.DataFrame, store: ImageStore) -> Pixels:
    """One for each row. It is black where the file was not read."""
    thumbnails = np.zeros((len(ingested), THUMBNAIL_SIDE, THUMBNAIL_SIDE), np.uint8)
    files = ingested[["image", "path", "mask"]].to_numpy()

    def fill(row: int) -> None:
        thumbnails[row] = _unchanged(store, *files[row]).thumbnail

    list(in_threads(fill, np.flatnonzero(ingested.image != "").tolist()))
    return thumbnails


def _unchanged(store: ImageStore, key: str, path: str, mask: str) -> Stored:
    with suppress(Unreadable):
        if (stored := store.load(path, mask)).facts.image == key:
            return stored
    raise UserError(f"{path} has changed since it was ingested: run `dvc repro` again.")
