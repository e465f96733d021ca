"""Deal whole groups to the splits, and balance the classes.

A group's place follows from a hash of its own content and the seed. So it does not depend on file
names or order, and with the stable method not on the other images either.
"""

from typing import Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import NonNegativeInt, PositiveInt, model_validator

from cxrstack.data.sources.names import plain
from cxrstack.errors import UserError
from cxrstack.files import digest
from cxrstack.settings import Fraction, Settings

FEWEST_GROUPS = {"train": 2, "checkpoint": 1, "holdout": 2, "test": 1}  # of each class
SMALLEST_SUPPLIED_HOLDOUT = 0.05


class SplitSettings(Settings):
    seed: NonNegativeInt = 0
    method: Literal["stable", "exact", "random"] = "stable"
    checkpoint: Fraction = 0
    holdout: Fraction = 0.2
    test: Fraction = 0.1
    balance: Literal["weights", "undersample", "undersample_first", "none"] = "weights"
    test_fold: tuple[PositiveInt, PositiveInt] | None = None  # as in 2 of 5
    test_source: str | None = None

    @property
    def shares(self) -> dict[str, float]:
        others = {"checkpoint": self.checkpoint, "holdout": self.holdout, "test": self.test}
        return {"train": 1 - sum(others.values()), **others}

    @model_validator(mode="after")
    def _leaves_room(self) -> Self:
        if self.holdout == 0 or self.shares["train"] < 1e-9:
            raise ValueError("holdout must be above 0, and the shares must add up to less than 1")
        if self.test_fold and (self.test_source or self.test_fold[0] > self.test_fold[1]):
            raise ValueError("test_fold is a fold and their number, as in [2,5], or else null")
        return self


def lots(keys: pd.Series, *salt: object) -> pd.Series:
    """For each key, a number from 0 to 1 that nothing but the key and the salt decides."""
    return keys.map(lambda key: int(digest(*salt, key), 16) / 16**32).astype(float)


def surplus(images: pd.DataFrame, counts: dict[str, int] | int, seed: int) -> pd.Index:
    """The rows that a seeded draw of so many from each class leaves over."""
    ranks = lots(images.pixel_hash, "draw", seed).groupby(images.label).rank(method="first")
    return images.index[ranks > (images.label.map(counts) if isinstance(counts, dict) else counts)]


def held_out(images: pd.DataFrame, settings: SplitSettings) -> pd.Series:
    """The rows of the fold, or of the source, that is to be the test part."""
    if settings.test_fold:
        fold, folds = settings.test_fold
        order = _groups(images, settings.seed).sort_values(["label", "lot"]).index
        return images.group.isin(order[fold - 1 :: folds])
    held = images.source.map(plain) == plain(settings.test_source or "")
    if not held.any():
        raise UserError(
            f"No image has the source {settings.test_source!r}: see the sources with "
            "`cxrstack audit`, and correct split.test_source."
        )
    return held


def deal(images: pd.DataFrame, settings: SplitSettings) -> pd.Series:
    """A split for each row. The `split` column of `images` is the one that the user supplied."""
    kept = _supplied_splits(images)
    shares = {name: share for name, share in settings.shares.items() if share and name not in kept}
    if "test" not in (*kept, *shares):
        raise UserError("split.test is 0, and the data names no test images: set split.test=0.1.")
    splits = images.split.where(images.split.isin(kept))
    free = images[splits.isna()]
    if settings.method == "random":
        copy = free.groupby("pixel_hash").cumcount().astype(str)
        free = free.assign(group=free.pixel_hash + copy, patient=free.pixel_hash + copy)
    _check_sizes(free, sum(FEWEST_GROUPS[name] for name in shares))
    groups = _groups(free, settings.seed)
    dealt: dict[str, str] = {}
    for _, members in groups.sort_values("lot").groupby("label"):
        cuts = _cuts(members, shares, settings.method == "stable")
        for name, part in zip(shares, np.split(members.index.to_numpy(), cuts), strict=True):
            dealt |= dict.fromkeys(part, name)
    splits = splits.fillna(free.group.map(dealt))
    one_of_several = settings.test_fold or settings.test_source  # which may lack a class
    _check_complete(images.label, splits, [*shares, *([] if one_of_several else kept)])
    return splits


def _groups(images: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Each group's rarest class, its lot and its number of images."""
    # A patient's new image draws the patient's lot. A group takes its members' lowest, so that
    # joining two groups moves none towards test.
    owners = images.patient.where(images.patient != "", images.pixel_hash)
    commonness = images.label.map(images.label.value_counts())
    return (
        images.assign(lot=lots(owners, "split", seed), commonness=commonness)
        .sort_values(["commonness", "label"])
        .groupby("group")
        .agg(label=("label", "first"), lot=("lot", "min"), images=("lot", "size"))
    )


def _supplied_splits(images: pd.DataFrame) -> list[str]:
    """A supplied test part always stands. A validation part does if it can fit a meta-learner."""
    kept = ["test"] if (images.split == "test").any() else []
    holdout = images[images.split == "holdout"]
    groups = holdout.groupby("label").group.nunique().reindex(images.label.unique(), fill_value=0)
    large = len(holdout) >= SMALLEST_SUPPLIED_HOLDOUT * len(images)
    return [*kept, "holdout"] if large and groups.min() >= FEWEST_GROUPS["holdout"] else kept


def _cuts(groups: pd.DataFrame, shares: dict[str, float], stable: bool) -> NDArray[np.int64]:
    """Where one class's groups, in the order of their lots, are cut into the splits."""
    fewest = np.array([FEWEST_GROUPS[name] for name in shares])
    fewest *= len(groups) >= fewest.sum()  # if not, groups with a rarer class hold this one too
    bounds = np.cumsum(list(shares.values()))[:-1] / sum(shares.values())
    middles = (groups.images.cumsum() - groups.images / 2) / groups.images.sum()
    cuts = np.searchsorted(groups.lot if stable else middles, bounds)
    sizes = np.maximum(np.diff([0, *cuts, len(groups)]), fewest)
    while sizes.sum() > len(groups):
        sizes[np.argmax(sizes - fewest)] -= 1
    return np.cumsum(sizes)[:-1]


def _check_sizes(images: pd.DataFrame, needed: int) -> None:
    for label, rows in images.groupby("label"):
        if (count := rows.group.nunique()) < needed:
            cure = "add images or leave it out with data.classes"
            if len(rows) >= 2 * needed and (rows.patient != "").any():
                cure += ", or if the patient ids are not real ones, set data.patients=[]"
            raise UserError(
                f"The class {label!r} is too small to split: it has {count} independent images "
                f"(twins, and one patient's images, count once) and needs {needed}, so {cure}."
            )


def _check_complete(labels: pd.Series, splits: pd.Series, names: list[str]) -> None:
    counts = pd.crosstab(labels, splits).reindex(columns=names, fill_value=0).stack()
    for label, name in counts.index[counts == 0]:
        raise UserError(
            f"The class {label!r} has no image in the {name} part: add some, or leave the class "
            "out with data.classes."
        )
