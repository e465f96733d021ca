"""Where the stages put their outputs. dvc.yaml names the same paths."""

import shutil
from pathlib import Path
from typing import Any

import pandas as pd

from cxrstack.cache import WorkCache
from cxrstack.config import Config
from cxrstack.data.dataset import Dataset, ImageLoader, image_loader
from cxrstack.data.images.store import ImageStore
from cxrstack.files import read_json
from cxrstack.stacking.scores import Probabilities, read_scores

ROOT = Path("artifacts")
PHANTOM = ROOT / "phantom"
INGESTED = ROOT / "ingested.json"
DATASET = ROOT / "dataset.json"
SPLIT = ROOT / "split.csv"
LOCAL = ROOT / "local"
NETWORKS = ROOT / "networks"
SCORES = ROOT / "scores"
FEATURES = ROOT / "features"
META = ROOT / "meta"
SELECTION = ROOT / "selection.json"
PREDICTIONS = ROOT / "predictions.csv"
LEADERBOARD = ROOT / "leaderboard.csv"
PER_CLASS = ROOT / "per_class.csv"
CURVES = ROOT / "curves.csv"
PLOTS = ROOT / "plots"
MODEL = ROOT / "model"
METRICS = Path("metrics.json")
TRAINING, OUT_OF_FOLD = "training.json", "out_of_fold.csv"  # in a model's or a learner's folder
SCORED_SPLITS = ("holdout", "test")


def ingested() -> pd.DataFrame:
    return pd.DataFrame(read_json(INGESTED)["images"], dtype=str)


def store(config: Config) -> ImageStore:
    return ImageStore(config.data.preparation, WorkCache.from_environment())


def images(config: Config) -> ImageLoader:
    """Where an image lies changes no result, so the stages that use this do not depend on it."""
    return image_loader(ingested(), store(config))


def checkpoint(config: Config, member: str) -> Path:
    return NETWORKS / config.members[member] / f"{member}.keras"


def scores_file(config: Config, split: str, member: str) -> Path:
    return SCORES / split / config.members[member] / f"{member}.csv"


def member_scores(config: Config, dataset: Dataset, split: str) -> dict[str, Probabilities]:
    keys = dataset.part(split).image
    return {
        m: read_scores(scores_file(config, split, m), keys, dataset.classes) for m in config.members
    }


def out_of_fold_scores(config: Config, dataset: Dataset) -> dict[str, Probabilities]:
    keys = dataset.part("holdout").image
    return {
        name: read_scores(META / name / OUT_OF_FOLD, keys, dataset.classes) for name in config.meta
    }


def folder_of(config: Config, name: str) -> Path:
    return (NETWORKS if name in config.models else META) / name


def trainings(config: Config) -> dict[str, dict[str, Any]]:
    """For each model and meta-learner, its `history` and the `key` of its MLflow run."""
    names = [*config.models, *config.meta]
    return {name: read_json(folder_of(config, name) / TRAINING) for name in names}


def remove_stale(config: Config) -> None:
    """DVC leaves the outputs of a model that is no longer listed. Its cache still has them."""
    per_model = [NETWORKS, FEATURES, *(SCORES / split for split in SCORED_SPLITS)]
    for folder, names in [(META, set(config.meta)), *((f, set(config.models)) for f in per_model)]:
        for output in folder.glob("*/"):
            if output.name not in names:
                shutil.rmtree(output)
