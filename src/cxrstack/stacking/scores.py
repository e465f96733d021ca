"""Cached class probabilities: one row for each image, and a named column for each class."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cxrstack.files import write_text

Probabilities = NDArray[np.float64]


def columns(classes: list[str]) -> list[str]:
    return [f"p_{name}" for name in classes]


def write_scores(
    path: Path, images: Sequence[str], scores: Probabilities, classes: list[str]
) -> None:
    import pandas as pd  # which predicting does without

    table = pd.DataFrame(scores, pd.Index(images, name="image"), columns(classes))
    write_text(path, table[~table.index.duplicated()].to_csv(lineterminator="\n"))


def read_scores(
    path: Path, images: Sequence[str], classes: list[str], sampled: bool = False
) -> Probabilities:
    """From a file of only a sample, the other images get NaN."""
    import pandas as pd

    table = pd.read_csv(path, dtype=str).set_index("image")[columns(classes)]
    # As text first: pandas's own parser can be off in the last digit.
    return (table.reindex(images) if sampled else table.loc[list(images)]).to_numpy(float)
