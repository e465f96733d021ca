"""What is in a data set, and what is wrong with it. The findings name files, so they stay local."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from cxrstack.data.images.framing import Pixels
from cxrstack.data.ingest import UNREADABLE
from cxrstack.data.sources.labels import NOT_CHOSEN
from cxrstack.data.splits.balancing import NOT_DRAWN, conflicts, leaks
from cxrstack.errors import some_of

Findings = dict[str, Any]
BLANK_RANGE = 8  # grey levels
ODD_ASPECT, ODD_SCALE = 2, 4


def audit(grouped: pd.DataFrame, thumbnails: Pixels, dealt: pd.DataFrame | None = None) -> Findings:
    """In the pipeline, `dealt` is the same table once it has been split."""
    dealt = grouped if dealt is None else dealt
    images = grouped[grouped.left_out == ""]
    broken = grouped[grouped.left_out.str.startswith(UNREADABLE)]
    reasons = broken.left_out.str.removeprefix(UNREADABLE)
    blank, inverted = (flags[images.index] for flags in _looks(thumbnails))
    anonymous = images[images.patient == ""]
    return {
        "images": len(images),
        "classes": _counts(images.label),
        "sources": _by_class(images, "source"),
        "splits": _by_class(dealt[dealt.left_out == ""], "split"),
        "patients": images.patient[images.patient != ""].nunique(),
        "images_without_patient": len(anonymous),
        "unreadable": broken.path.tolist(),
        "missing": broken.path[reasons == "missing"].tolist(),
        "unreadable_reasons": dict(zip(broken.path, reasons, strict=True)),
        "left_out": _left_out(dealt.drop(broken.index)),
        "twin_groups": _sets(images, "twins"),
        "same_chest": _sets(anonymous.drop_duplicates("twins"), "group"),
        "label_conflicts": _sets(images[conflicts(images)], "twins"),
        "leaks": images.path[leaks(images)].tolist(),
        "blank": images.path[blank].tolist(),
        "inverted": images.path[inverted & ~blank].tolist(),
        "odd_sized": images.path[_odd_sized(images)].tolist(),
        "source_predicts_label": _source_accuracy(images),
    }


def _left_out(images: pd.DataFrame) -> dict[str, list[str]]:
    unused = images[images.left_out != ""]
    return {str(reason): rows.path.tolist() for reason, rows in unused.groupby("left_out")}


def summary(findings: Findings) -> Iterator[str]:
    yield f"{findings['images']:,} images: {_listed(findings['classes'])}."
    for kind in "source", "split":
        for name, counts in list(findings[f"{kind}s"].items())[:20]:
            yield f"  {kind} {name}: {_listed(counts)}"
    if findings["patients"]:
        yield f"{findings['patients']:,} patients."
    if count := findings["images_without_patient"]:
        yield f"{count:,} images have no patient id: one patient may be on both sides of a split."
    if groups := findings["twin_groups"]:
        yield f"{sum(map(len, groups)):,} images have a twin, in {len(groups):,} groups."
    if groups := findings["same_chest"]:
        yield f"{len(groups):,} groups look like repeat exposures of one patient."
    named = {
        "Unreadable": [f"{path} ({why})" for path, why in findings["unreadable_reasons"].items()],
        "Twins with different labels": [" = ".join(twins) for twins in findings["label_conflicts"]],
        "Leaking into the supplied validation or test part": findings["leaks"],
        "Blank": findings["blank"],
        "Possibly inverted": findings["inverted"],
        "Odd-sized": findings["odd_sized"],
    } | {f"Left out, {reason}": paths for reason, paths in findings["left_out"].items()}
    for title, paths in named.items():
        asked_for = title.endswith((NOT_CHOSEN, NOT_DRAWN))
        if paths:
            yield f"{title}: {len(paths):,}" + ("" if asked_for else f" ({some_of(paths, 3)})")
    if source := findings["source_predicts_label"]:
        yield (
            f"The source alone predicts the label with {source['balanced_accuracy']:.0%} balanced "
            f"accuracy, where chance is {source['chance']:.0%}."
        )


def _listed(counts: dict[str, int]) -> str:
    return some_of((f"{count:,} {name}" for name, count in counts.items()), 20) or "none"


def _counts(labels: pd.Series) -> dict[str, int]:
    return {str(name): int(count) for name, count in labels.value_counts().sort_index().items()}


def _by_class(images: pd.DataFrame, column: str) -> dict[str, dict[str, int]]:
    known = images[images[column] != ""]
    return {str(name): _counts(rows.label) for name, rows in known.groupby(column)}


def _sets(images: pd.DataFrame, column: str) -> list[list[str]]:
    shared = images[images[column].duplicated(keep=False)]
    return sorted(shared.groupby(column).path.agg(sorted))


def _looks(thumbnails: Pixels) -> tuple[np.ndarray, np.ndarray]:
    """Blank, and inverted: both the spine and the abdomen are darker than the lungs."""

    def level(top: int, bottom: int, left: int, right: int) -> np.ndarray:
        return thumbnails[:, top:bottom, left:right].mean(axis=(1, 2), dtype=np.float32)

    lungs = (level(16, 36, 14, 24) + level(16, 36, 40, 50)) / 2
    spine, abdomen = level(16, 40, 28, 36), level(46, 58, 22, 42)
    blank = np.ptp(thumbnails[:, 8:-8, 8:-8], axis=(1, 2)) < BLANK_RANGE
    return blank, (spine < lungs) & (abdomen < lungs)


def _odd_sized(images: pd.DataFrame) -> pd.Series:
    width, height = images.width.astype(int), images.height.astype(int)
    scale = np.log(width * height) / 2
    stretched = np.abs(np.log(width / height)) > np.log(ODD_ASPECT)
    return stretched | (np.abs(scale - scale.median()) > np.log(ODD_SCALE))


def _source_accuracy(images: pd.DataFrame) -> dict[str, float] | None:
    """Of the best guess from the source. Each image is left out of the counts that guess it."""
    if images.source.nunique() < 2 or images.label.nunique() < 2:
        return None
    counts = pd.crosstab(images.source, images.label).to_numpy()
    totals, classes = counts.sum(axis=0), counts.shape[1]
    recalls = []
    for label, own in enumerate(np.eye(classes, dtype=int)):
        shares = (counts - own) / np.maximum(totals - own, 1)
        best = shares == shares.max(axis=1, keepdims=True)
        recalls.append((counts[:, label] * best[:, label] / best.sum(axis=1)).sum() / totals[label])
    # Where the sources have the same mix, leaving an image out tips every guess against it.
    chance = 1 / classes
    return {"balanced_accuracy": max(float(np.mean(recalls)), chance), "chance": chance}
