"""A run's result in words, for the terminal and the model's card."""

import html
from collections.abc import Iterator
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


def sentences(metrics: dict[str, Any]) -> Iterator[str]:
    test, data = metrics["test"], metrics["data"]
    yield (
        f"The {metrics['ensemble']} ensemble, chosen on holdout images, has "
        f"{test['images'] - test['errors']:,} of {test['images']:,} test images right: accuracy "
        f"{test['accuracy']:.2%}, balanced accuracy {test['balanced_accuracy']:.2%}."
    )
    if data["positive_class"]:
        yield f"The positive class is {data['positive_class']}."
    if data["leaked_test_images"]:
        yield (
            f"{data['leaked_test_images']:,} test images have a twin or a patient in common with "
            "images that were learnt from, which flatters the score."
        )
    if data["synthetic"]:
        yield "The images are synthetic: this score says nothing about real patients."


def card(metrics: dict[str, Any], dataset: Dataset) -> str:
    counts = dataset.rows.split.value_counts().sort_index()
    paragraphs = [
        "# A cxrstack model",
        "For research use only. It is not a medical device, and must not guide a patient's care.",
        f"Classes: {', '.join(dataset.classes)}.",
        f"Images: {', '.join(f'{count:,} {split}' for split, count in counts.items())}.",
        *sentences(metrics),
        "The test images come from the same collection as the training images. The score at "
        "another hospital may be far lower.",
    ]
    return html.escape("\n\n".join(paragraphs), quote=False) + "\n"


def leaderboard_table(board: pd.DataFrame) -> Table:
    table = Table("", box=None, caption="In percent. * is the ensemble that was packaged.")
    for title in SHOWN.values():
        table.add_column(title, justify="right")
    for row in board.to_dict("records"):
        cells = (f"{100 * row[key]:.2f}" for key in SHOWN)
        name = f"{'*' if row['chosen'] else ' '} {row['model']}"
        table.add_row(name, *cells, style="bold" if row["chosen"] else None)
    return table
