"""From the ingested table to the split: group, drop what would mislead, deal and balance."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from cxrstack.data.images.framing import Pixels
from cxrstack.data.sources.listing import UNLABELLED
from cxrstack.data.sources.names import plain
from cxrstack.data.sources.settings import DataSettings
from cxrstack.data.splits.splitting import SplitSettings, deal, held_out, surplus
from cxrstack.data.splits.twins import twin_pairs
from cxrstack.errors import UserError

CONFLICT = "a twin has another label"
LEAK = "a twin or the same patient is in a later part of the supplied split"
NOT_DRAWN = "not drawn"
ID_LENGTH = 12


def group(images: pd.DataFrame, thumbnails: Pixels) -> pd.DataFrame:
    """Add opaque ids: `twins` for one radiograph, and `group` for that and one patient's images."""
    used = images[images.left_out == ""].sort_values("pixel_hash", kind="stable")
    distinct = np.flatnonzero(~used.pixel_hash.duplicated())
    twins, chests = (distinct[pairs] for pairs in twin_pairs(thumbnails[used.index[distinct]]))
    copies = _same(used.pixel_hash)
    ids = {
        "twins": np.concatenate([copies, twins]),
        "group": np.concatenate([copies, chests, _same(used.patient)]),
    }
    for name, pairs in ids.items():
        graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(used),) * 2)
        components = connected_components(graph, directed=False)[1] if len(used) else []
        first = used.pixel_hash.groupby(np.asarray(components)).transform("first")
        images = images.assign(**{name: first.str[:ID_LENGTH]}).fillna({name: ""})
    return images


def conflicts(images: pd.DataFrame) -> pd.Series:
    return (images.twins != "") & (images.groupby("twins").label.transform("nunique") > 1)


def leaks(images: pd.DataFrame) -> pd.Series:
    """Rows whose group is also in a later part of their split."""
    rank = images.split.map({"holdout": 1, "test": 2}).fillna(0)
    return (images.group != "") & (rank < rank.groupby(images.group).transform("max"))


def balance(images: pd.DataFrame, data: DataSettings, settings: SplitSettings) -> pd.DataFrame:
    """The grouped table, in which each row has its split, or the reason why it is left out."""
    images = images.copy()

    def used() -> pd.DataFrame:
        return images[images.left_out == ""]

    def leave_out(rows: pd.Index, reason: str) -> None:
        rows = rows.intersection(used().index[used().split != "test"])
        images.loc[rows, "left_out"] = reason

    if own_test := settings.test_fold or settings.test_source:
        images["split"] = ""
    _check_classes(used().label, data)
    classes = used().label.unique()
    if settings.method != "random":
        leave_out(images.index[conflicts(images)], CONFLICT)
        leave_out(images.index[leaks(images)], LEAK)
    for label in sorted(set(classes) - set(used().label)):
        raise UserError(
            f"Every image of the class {label!r} is a twin of one in another class or split: "
            f"see them with `cxrstack audit {data.path}`."
        )
    if data.draw:
        leave_out(surplus(used(), _drawn(data, used().label), settings.seed), NOT_DRAWN)
    if settings.balance == "undersample_first":
        free = used()[used().split != "test"]
        leave_out(surplus(free, free.label.value_counts().min(), settings.seed), NOT_DRAWN)
    if own_test:
        images.loc[used().index[held_out(used(), settings)], "split"] = "test"
        leave_out(images.index[leaks(images)], LEAK)
    images["split"] = deal(used(), settings)
    if settings.balance == "undersample":
        train = used()[used().split == "train"]
        leave_out(surplus(train, train.label.value_counts().min(), settings.seed), NOT_DRAWN)
    return images.assign(split=images.split.where(images.left_out == "", ""))


def _same(keys: pd.Series) -> np.ndarray:
    """Pairs of positions that chain the rows with one key."""
    positions = pd.Series(np.arange(len(keys)))[keys.to_numpy() != ""]
    firsts = positions.groupby(keys.to_numpy()[positions]).transform("first")
    return np.column_stack([positions, firsts])


def _drawn(data: DataSettings, labels: pd.Series) -> dict[str, int]:
    spelling = {plain(label): label for label in labels.unique()}
    for name in (name for name in data.draw if plain(name) not in spelling):
        raise UserError(f"data.draw names {name!r}: use one of {', '.join(spelling.values())}.")
    return {spelling[plain(name)]: count for name, count in data.draw.items()}


def _check_classes(labels: pd.Series, data: DataSettings) -> None:
    if labels.empty:
        raise UserError(f"{data.path} has no usable image: see why with `cxrstack audit`.")
    if (labels == UNLABELLED).all():
        raise UserError(f"{data.path} has no label column: set data.columns.label=<its name>.")
    if labels.nunique() < 2:
        raise UserError(
            f"{data.path} has only one class, {labels.iloc[0]!r}: a classifier needs two or more, "
            "each in its own folder, or a label table as data.path."
        )
