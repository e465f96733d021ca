"""Where the stages put their outputs. dvc.yaml names the same paths."""

import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cxrstack.cache import WorkCache
from cxrstack.config import Config
from cxrstack.data.dataset import Dataset, ImageLoader, image_loader
from cxrstack.data.images.store import ImageStore
from cxrstack.files import read_json
from cxrstack.stacking.ensemble import Ensemble
from cxrstack.stacking.scores import Probabilities, read_scores
from cxrstack.stacking.selection import Selection

ROOT = Path("artifacts")
PHANTOM = ROOT / "phantom"
INGESTED = ROOT / "ingested.json"
DATASET = ROOT / "dataset.json"
SPLIT = ROOT / "split.csv"
LOCAL = ROOT / "local"  # what shows or names images
AUDIT, AUDIT_SHEET, GALLERY = LOCAL / "audit.json", LOCAL / "audit.html", LOCAL / "gallery.html"
NETWORKS = ROOT / "networks"
SCORES = ROOT / "scores"
FEATURES = ROOT / "features"
META = ROOT / "meta"
SELECTION = ROOT / "selection.json"
FAMILIARITY = ROOT / "familiar.safetensors"
CONTROLS = ROOT / "controls"
PROBES = ROOT / "probes"
COVERING = PROBES / "covering.json"
PREDICTIONS = ROOT / "predictions.csv"
LEADERBOARD = ROOT / "leaderboard.csv"
PER_CLASS = ROOT / "per_class.csv"
CURVES = ROOT / "curves.csv"
PLOTS = ROOT / "plots"
PAPER = ROOT / "paper"
REPORT = ROOT / "report.html"
MODEL = ROOT / "model"
METRICS = Path("metrics.json")
TRAINING, OUT_OF_FOLD = "training.json", "out_of_fold.csv"  # in a model's or a learner's folder
SCORED_SPLITS = ("holdout", "test")


def ingested(repo: Path | None = None) -> pd.DataFrame:
    """Of this repo or, with paths that hold from anywhere, of another."""
    images = pd.DataFrame(read_json((repo or Path()) / INGESTED)["images"], dtype=str)
    if repo:
        for column in "path", "mask":
            images[column] = [path and os.path.join(repo, path) for path in images[column]]
    return images


def store(config: Config, cache: WorkCache | None = None) -> ImageStore:
    return ImageStore(config.data.preparation, cache or WorkCache.from_environment())


def images(config: Config, cache: WorkCache | None = None) -> ImageLoader:
    """Where an image lies changes no result, so the stages that use this do not depend on it."""
    return image_loader(ingested(), store(config, cache))


def graph(config: Config, member: str) -> bytes:
    return (NETWORKS / config.members[member] / f"{member}.onnx").read_bytes()


def features_file(config: Config, split: str, member: str) -> Path:
    return FEATURES / split / config.members[member] / f"{member}.npz"


def scores_file(config: Config, split: str, member: str) -> Path:
    return SCORES / split / config.members[member] / f"{member}.csv"


def member_scores(config: Config, dataset: Dataset, split: str) -> dict[str, Probabilities]:
    keys = dataset.part(split).image
    return {
        m: read_scores(scores_file(config, split, m), keys, dataset.classes) for m in config.members
    }


def member_features(config: Config, dataset: Dataset, split: str) -> dict[str, NDArray[np.float32]]:
    def read(member: str) -> NDArray[np.float32]:
        with np.load(features_file(config, split, member)) as stored:
            return stored["features"][pd.Index(stored["image"]).get_indexer(keys)]

    keys = dataset.part(split).image
    return {member: read(member) for member in config.members}


def holdout_scores(config: Config, dataset: Dataset) -> dict[str, Probabilities]:
    """Every member's, and every meta-learner's out of fold."""
    keys = dataset.part("holdout").image
    return member_scores(config, dataset, "holdout") | {
        name: read_scores(META / name / OUT_OF_FOLD, keys, dataset.classes) for name in config.meta
    }


def blended(config: Config, members: dict[str, Probabilities]) -> dict[str, Probabilities]:
    """What each fitted meta-learner makes of the members' scores."""
    return {name: Ensemble.load(META / name).predict(members) for name in config.meta}


def selection() -> Selection:
    return Selection(**read_json(SELECTION))


def folder_of(config: Config, name: str) -> Path:
    return (NETWORKS if name in config.models else META) / name


def trainings(config: Config) -> dict[str, dict[str, Any]]:
    """For each model and meta-learner, its `history` and the `key` of its MLflow run."""
    names = [*config.models, *config.meta]
    return {name: read_json(folder_of(config, name) / TRAINING) for name in names}


def training_keys(config: Config) -> list[str]:
    return [training["key"] for training in trainings(config).values()]


def remove_stale(config: Config) -> None:
    """DVC leaves the outputs of a model that is no longer listed. Its cache still has them."""
    per_model = [NETWORKS, *(top / split for top in (SCORES, FEATURES) for split in SCORED_SPLITS)]
    for folder, names in [(META, set(config.meta)), *((f, set(config.models)) for f in per_model)]:
        for output in folder.glob("*/"):
            if output.name not in names:
                shutil.rmtree(output)
