"""A run's result in words, for the terminal, the model's card and MLflow."""

import re
from typing import Any

import pandas as pd
from rich.table import Table

from cxrstack.data.dataset import Dataset

SHOWN = {
    "holdout_accuracy": "holdout",
    "test_accuracy": "test",
    "test_balanced_accuracy": "balanced",
    "test_precision": "precision",
    "test_recall": "recall",
    "test_f1": "F1",
}


def verdict_lines(metrics: dict[str, Any]) -> str:
    headline, *reasons = metrics["verdict"]["sentences"]
    return "\n".join([headline, *(f"- {reason}" for reason in reasons)])


def as_markdown(text: str) -> str:
    """In which a class's name is no link, picture or tag."""
    return re.sub(r"[\\`*_\[\]&]", r"\\\g<0>", text).replace("<", "&lt;")


def card(metrics: dict[str, Any], dataset: Dataset) -> str:
    counts = dataset.rows.split.value_counts().sort_index()
    positive, threshold = metrics["data"]["positive_class"], metrics["threshold"]
    rule = "the likeliest class" if threshold is None else f"{positive} from {threshold:.4g} up"
    scores = [
        f"- {name.replace('_', ' ')}: {metrics['test'][name]:.3f} ({low:.3f} to {high:.3f})"
        for name, (low, high) in metrics["intervals"].items()
        if low is not None
    ]
    paragraphs = [
        "# A cxrstack model",
        "For research use only. It is not a medical device, and must not guide a patient's care.",
        "## Verdict",
        verdict_lines(metrics),
        "## Data",
        f"Classes: {', '.join(dataset.classes)}. "
        f"Images: {', '.join(f'{count:,} {split}' for split, count in counts.items())}. "
        f"Hash of the data and its split: {dataset.hash}.",
        "## Test scores, with 95% intervals",
        f"The positive class is {positive}." if positive else "Means over the classes.",
        "\n".join(scores),
        "## Use",
        f"Its label is {rule}. It gives none for an image that is unlike its training images, as "
        f"for {metrics['declined']:.1%} of its test images. The score at another hospital may be "
        "far lower: measure it with cxrstack evaluate.",
    ]
    return as_markdown("\n\n".join(paragraphs)) + "\n"


def leaderboard_table(board: pd.DataFrame) -> Table:
    table = Table("", box=None, caption="In percent. * is the ensemble that was packaged.")
    for title in SHOWN.values():
        table.add_column(title, justify="right")
    for row in board.to_dict("records"):
        cells = (f"{100 * row[key]:.2f}" for key in SHOWN)
        name = f"{'*' if row['chosen'] else ' '} {row['model']}"
        table.add_row(name, *cells, style="bold" if row["chosen"] else None)
    return table
