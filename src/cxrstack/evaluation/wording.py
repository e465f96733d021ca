"""How figures and checks are named to a reader."""

import math
from collections.abc import Iterable

from cxrstack.evaluation.intervals import Estimate

CHECKS = {
    "histogram": "the grey-level histogram alone",
    "outer_frame": "the outer 6% frame alone",
    "thumbnail": "an 8×8 thumbnail alone",
    "lungs_covered": "the ensemble with the lungs covered",
    "jpeg": "saved as JPEG at quality 75",
    "resize": "resized to 85%",
    "crop": "cropped by 5% on every side",
    "gamma": "changed by a gamma of 1.2",
}
FIGURES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "recall": "sensitivity",
    "specificity": "specificity",
    "precision": "precision",
    "f1": "F1",
    "auc": "AUC",
}


def number(value: float, figure: str = "") -> str:
    """A figure short of perfect is never rounded up to it."""
    if math.isnan(value):
        return "n/a"
    value = value if value == 1 else min(value, 0.999)
    return f"{value:.3f}" if figure == "auc" else f"{value:.1%}"


def interval(estimate: Estimate, figure: str = "") -> str:
    if math.isnan(estimate.low):
        return ""
    return f"{number(estimate.low, figure).removesuffix('%')} to {number(estimate.high, figure)}"


def with_interval(estimate: Estimate, figure: str = "") -> str:
    span = interval(estimate, figure)
    return number(estimate.value, figure) + (span and f" ({span})")


def listed(items: Iterable[str]) -> str:
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last
