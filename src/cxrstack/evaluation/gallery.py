"""A local page of test images with their heat maps. It shows patients, so it is never logged."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from cxrstack.data.dataset import ImageLoader
from cxrstack.inference.predictor import Predictor
from cxrstack.pages import embedded, write_page
from cxrstack.stacking.scores import Probabilities
from cxrstack.stacking.thresholds import decide

MOST_ERRORS, RIGHT_OF_EACH_CLASS = 24, 4
SIDE = 224


def write_gallery(
    path: Path, test: pd.DataFrame, scores: Probabilities, predictor: Predictor, load: ImageLoader
) -> None:
    """`test` has each image's key, label and path."""
    predicted = decide(scores, predictor.manifest.threshold)
    sure = scores[np.arange(len(test)), predicted]
    rows = test.assign(sure=sure, predicted=predicted, right=predicted == test.label)
    rows = rows.drop_duplicates(["image", "label"]).sort_values(
        "sure", ascending=False, kind="stable"
    )
    sections = {
        "The most confident errors": rows[~rows.right].head(MOST_ERRORS),
        "The most confident right answers": rows[rows.right]
        .groupby("label")
        .head(RIGHT_OF_EACH_CLASS),
    }

    def small(picture: Image.Image) -> str:
        picture = picture.copy()
        picture.thumbnail((SIDE, SIDE))
        return embedded(picture)

    cases = {
        title: list(
            zip(part.itertuples(), predictor.answer(map(load, part.image), True), strict=True)
        )
        for title, part in sections.items()
    }
    write_page(path, __file__, sections=cases, classes=predictor.classes, small=small)
