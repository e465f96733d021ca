"""`cxrstack compare`: a paired test of two runs on one split."""

import io
import re
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from cxrstack.errors import UserError, some_of
from cxrstack.evaluation.intervals import share
from cxrstack.evaluation.pairing import Comparison
from cxrstack.evaluation.wording import with_interval
from cxrstack.pipeline import artifacts
from cxrstack.pipeline.reproducing import opened

COLUMNS = ["group", "label", "predicted"]
WORKSPACE = "workspace"


def compare(first: str, second: str) -> list[str]:
    """The test sums over groups, so it does not matter which of a group's images are paired."""
    tables = [_answers(name).sort_values(COLUMNS, ignore_index=True) for name in (first, second)]
    if not tables[0][["group", "label"]].equals(tables[1][["group", "label"]]):
        raise UserError(
            f"{first} and {second} have different test images, so they cannot be paired: run both "
            "with the same `data` and `split` settings."
        )
    groups = np.asarray(tables[0].group)
    rights = [(table.label == table.predicted).to_numpy() for table in tables]
    return [
        *(
            f"{name}: {right.sum():,} of {len(right):,} test images right, accuracy "
            f"{with_interval(share(right, groups))}."
            for name, right in zip((first, second), rights, strict=True)
        ),
        f"{first} against {second}: {Comparison.of(rights[0], rights[1], groups)}.",
    ]


def _answers(name: str) -> pd.DataFrame:
    try:
        content = io.BytesIO(_content(name))
        table = pd.read_csv(content, usecols=COLUMNS, dtype=str, keep_default_na=False)
    except ValueError:
        table = pd.DataFrame()
    if table.empty:
        raise UserError(f"{name} is not a run's predictions.csv as cxrstack wrote it: name that.")
    return table


def _content(name: str) -> bytes:
    path = Path("." if name == WORKSPACE else name)
    for file in path, path / artifacts.PREDICTIONS, path / artifacts.PREDICTIONS.name:
        if file.is_file():
            return file.read_bytes()
    found = Path("dvc.yaml").is_file() and not path.exists() and (_in_git(name) or _in_mlflow(name))
    if not found:
        raise UserError(
            f"{name} has no test predictions: name a predictions.csv or its folder, `{WORKSPACE}`, "
            "a git commit or DVC experiment that has been run, or an MLflow run."
        )
    return found


def _in_git(revision: str) -> bytes | None:
    from dvc.exceptions import DvcException

    try:
        with opened(rev=revision) as repo:
            return repo.dvcfs.read_bytes(artifacts.PREDICTIONS.as_posix())
    except (UserError, DvcException, OSError):
        return None


def _in_mlflow(name: str) -> bytes | None:
    from cxrstack.pipeline.recording import ANSWERS
    from cxrstack.tracking.runs import Tracker

    tracker = Tracker()
    if len(ids := tracker.named(re.sub(r"^runs:/", "", name))) > 1:
        raise UserError(f"Several MLflow runs go by {name!r}: name one of {some_of(ids)}.")
    if not ids or ANSWERS not in [file.path for file in tracker.client.list_artifacts(ids[0])]:
        return None
    with tempfile.TemporaryDirectory() as folder:
        return Path(tracker.client.download_artifacts(ids[0], ANSWERS, folder)).read_bytes()
