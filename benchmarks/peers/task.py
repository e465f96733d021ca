"""What every peer is given: cxrstack's split and its augmentation. What it gives back: scores."""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from cxrstack.training.augmentation import acquisition_noise

parser = argparse.ArgumentParser()
parser.add_argument("split", type=Path)
parser.add_argument("result", type=Path)
parser.add_argument("seconds", type=float)
parser.add_argument("model")
parser.add_argument("size", type=int)
ARGUMENTS = parser.parse_args()

SPLIT = pd.read_csv(ARGUMENTS.split, usecols=["path", "label", "split"])
SPLIT["label"] = SPLIT.label.factorize(sort=True)[0]
PARTS = dict(iter(SPLIT.groupby("split")))
RANDOM = np.random.default_rng(0)


def framed(image: Image.Image) -> Image.Image:
    return image.resize((ARGUMENTS.size, ARGUMENTS.size), Image.Resampling.BILINEAR)


def augmented(image: Image.Image) -> Image.Image:
    """As in cxrstack, one visit in three is to the image as it is."""
    if RANDOM.random() < 2 / 3:
        image = acquisition_noise(image.convert("L"), RANDOM).convert(image.mode)
    return framed(image)


def report(predict) -> None:
    """`predict` takes rows of the split, and gives a label for each."""
    right = {name: predict(PARTS[name]) == PARTS[name].label for name in ("holdout", "test")}
    ARGUMENTS.result.write_text(json.dumps({name: each.mean() for name, each in right.items()}))
