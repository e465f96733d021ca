"""Scores by source, and by each column that was carried along from a label table."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from cxrstack.data.sources.names import NOT_AVAILABLE, plain
from cxrstack.evaluation.intervals import share
from cxrstack.evaluation.metrics import Answers

MOST_LEVELS, MANY = 20, 8  # more distinct numbers than `MANY` are put in bands
# A rare value could be a patient's name, the more so in a column of many values.
FEWEST_GROUPS, FEWEST_AMONG_MANY, LEAST_SHARE_AMONG_MANY = 3, 10, 0.01
OTHER, UNKNOWN = "(rarer values)", "(not given)"
NUMBER = r"^(-?\d+(?:[.,]\d+)?) ?[Yy]?$"  # DICOM writes an age as 058Y


def subgroups(rows: pd.DataFrame, answers: Answers) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    """For each column, a line for each of its levels."""
    for column in rows.filter(regex="^(fold$|source$|carried:)"):
        if (rows[column] == "").all():
            continue
        levels = _levels(rows[column], rows.group, banded=column.startswith("carried:"))
        lines = [_line(level, answers[(levels == level).to_numpy()]) for level in _ordered(levels)]
        yield column.removeprefix("carried:"), lines


def _line(level: str, answers: Answers) -> dict[str, Any]:
    classes = range(answers.class_count)
    return {
        "level": level,
        "accuracy": share(answers.right, answers.groups),
        "right": [int(answers.right[answers.labels == label].sum()) for label in classes],
        "images": [int((answers.labels == label).sum()) for label in classes],
    }


def _levels(values: pd.Series, groups: pd.Series, banded: bool) -> pd.Series:
    known = values[~values.map(plain).isin(NOT_AVAILABLE)]
    numbers = known.str.extract(NUMBER)[0].str.replace(",", ".").astype(float).dropna()
    if banded and numbers.nunique() > MANY and len(numbers) >= 0.9 * len(known):
        known = _bands(numbers).reindex(known.index, fill_value=OTHER)
    known = known.groupby(known.map(plain)).transform("first")  # `F` and `f` are one level
    sizes, fewest = groups.groupby(known).nunique(), float(FEWEST_GROUPS)
    if len(sizes) > MANY:
        fewest = max(FEWEST_AMONG_MANY, LEAST_SHARE_AMONG_MANY * groups.nunique())
    shown = known.where(known.isin(sizes[sizes >= fewest].nlargest(MOST_LEVELS).index), OTHER)
    return shown.reindex(values.index, fill_value=UNKNOWN)


def _bands(numbers: pd.Series) -> pd.Series:
    from matplotlib.ticker import MaxNLocator

    # By quantiles, so that one age of 412 does not put everyone else in a single band.
    edges = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(*numbers.quantile([0.02, 0.98]))
    width = edges[1] - edges[0]
    lows = np.floor((numbers / width).round(6)) * width
    return lows.map(lambda low: f"{low:.10g} to under {low + width:.10g}")


def _ordered(levels: pd.Series) -> list[str]:
    names = pd.Series(levels.unique())
    starts = names.str.extract(r"^(-?\d+(?:\.\d+)?)")[0].astype(float)
    table = pd.DataFrame({"last": names.isin([OTHER, UNKNOWN]), "start": starts, "name": names})
    return table.sort_values(list(table)).name.tolist()
