"""Runs: one for a sweep, one inside it for each experiment, and one inside that for each model.

A cached stage logs nothing, so a run is found again by the hash of what made it.
"""

import os
import re
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param

from cxrstack.config import flattened, shareable
from cxrstack.data.dataset import Dataset
from cxrstack.files import digest, repo_root
from cxrstack.settings import Settings
from cxrstack.tracking.store import explained_store, locked, open_store
from cxrstack.tracking.watchdog import watched
from cxrstack.training.history import History

KEY_TAG, CHECKPOINTS_TAG = "cxrstack.key", "cxrstack.has_checkpoints"
PARENT_TAG, NAME_TAG, NOTE_TAG = "mlflow.parentRunId", "mlflow.runName", "mlflow.note.content"
JOB_TAG, JOB_VARIABLE = "cxrstack.job", "CXRSTACK_JOB"  # how a job finds the runs of its stages
LONGEST_NAME = 250  # of a run or a parameter, in MLflow's tables


@dataclass
class Run:
    client: MlflowClient
    experiment: str
    id: str
    finished: bool = False
    epochs_logged: int = 0
    failed: bool = False

    def log_settings(self, settings: dict[str, Any]) -> None:
        params = [Param(_legal(key), value) for key, value in shareable(settings).items()]
        self.client.log_batch(self.id, params=params)

    def log_model_settings(self, settings: Settings, seed: int) -> None:
        self.log_settings(settings.model_dump(mode="json") | {"seed": seed})

    def log_epochs(self, history: History) -> None:
        """Those that the run does not have yet."""
        rows = history[self.epochs_logged :]
        self._log([(key, row[key], int(row["epoch"])) for row in rows for key in row])
        self.epochs_logged += len(rows)

    def log_losses(self, name: str, history: History) -> None:
        """Of one of an experiment's models, so that experiments' curves can be overlaid."""
        keys = "train_loss", "validation_loss"
        self._log(
            [(f"{name}.{key}", row[key], int(row["epoch"])) for row in history for key in keys]
        )

    def log_figures(self, figures: dict[str, Any]) -> None:
        self._log(
            [(key, value, 0) for key, value in flattened(figures) if isinstance(value, int | float)]
        )

    def log_files(self, files: Iterable[Path], folder: str | None = None) -> None:
        for file in files:
            self.client.log_artifact(self.id, str(file), folder)

    def log_checkpoints(self, folder: Path) -> None:
        """Once: a model that is reused is not stored again."""
        if CHECKPOINTS_TAG not in self.tags():
            files = (file for file in folder.iterdir() if file.suffix != ".onnx")
            self.log_files(files, "checkpoints")
            self.tag(CHECKPOINTS_TAG, True)

    def tags(self) -> dict[str, str]:
        return self.client.get_run(self.id).data.tags

    def tag(self, key: str, value: object) -> None:
        self.client.set_tag(self.id, key, str(value))

    def describe(self, markdown: str) -> None:
        self.tag(NOTE_TAG, markdown)

    def adopt(self, name: str, child: "Run", title: str) -> str:
        """A model that was reused stays inside the run that made it. Returns a link to it."""
        self.tag(f"model.{name}", child.id)
        if PARENT_TAG not in (tags := child.tags()):
            child.tag(PARENT_TAG, self.id)
            child.tag(NAME_TAG, f"{name} of {title}"[:LONGEST_NAME])
        reused = tags.get(PARENT_TAG, self.id) != self.id
        return f"[{name}](#/experiments/{self.experiment}/runs/{child.id}){' (reused)' * reused}"

    def _log(self, values: list[tuple[str, float, int]]) -> None:
        now = int(time.time() * 1000)
        metrics = [Metric(key, float(value), now, step) for key, value, step in values]
        self.client.log_batch(self.id, metrics)


class Tracker:
    def __init__(self, dataset: Dataset | None = None):
        self.tags = _commit()
        if dataset:
            self.tags |= {"data.hash": dataset.hash, "data.synthetic": str(dataset.synthetic)}
        if job := os.environ.get(JOB_VARIABLE):
            self.tags[JOB_TAG] = job
        self.client, self.experiment = open_store()

    @contextmanager
    def run(self, name: str, key: str, parent: str | None = None) -> Iterator[Run]:
        """The run that has this key, or else a new one. One process has it at a time."""
        with locked(key), explained_store():
            if (run := self.find(key)) and run.finished:
                yield run
                return
            if run:
                self.client.update_run(run.id, "RUNNING")
            else:
                tags = self.tags | {KEY_TAG: key} | ({PARENT_TAG: parent} if parent else {})
                made = self.client.create_run(self.experiment, None, tags, name[:LONGEST_NAME])
                run = Run(self.client, self.experiment, made.info.run_id)
            status = "FAILED"
            with watched(self.client.tracking_uri, run.id):
                try:
                    yield run
                    status = "FAILED" if run.failed else "FINISHED"
                except KeyboardInterrupt:
                    status = "KILLED"
                    raise
                finally:
                    self.client.set_terminated(run.id, status)

    def find(self, key: str) -> Run | None:
        for found in self.client.search_runs([self.experiment], f"tags.`{KEY_TAG}` = '{key}'"):
            epochs, finished = found.data.metrics.get("epoch", 0), found.info.status == "FINISHED"
            return Run(self.client, self.experiment, found.info.run_id, finished, int(epochs))
        return None

    def strays(self, job: str) -> dict[str, Run]:
        """By name, the runs that this job began and that no other run holds."""
        begun = self.client.search_runs([self.experiment], f"tags.`{JOB_TAG}` = '{job}'")
        return {
            found.info.run_name: Run(self.client, self.experiment, found.info.run_id)
            for found in begun
            if PARENT_TAG not in found.data.tags
        }

    def named(self, name: str) -> list[str]:
        """The ids of the runs that have this name, or an id that starts with it."""
        runs = self.client.search_runs([self.experiment], max_results=50_000)
        ids = [run.info.run_id for run in runs if run.info.run_name == name]
        return ids or [
            r.info.run_id for r in runs if len(name) > 5 and r.info.run_id.startswith(name)
        ]


def _legal(key: str) -> str:
    """A class's name can be part of a key. Two keys that MLflow would refuse stay two."""
    legal = re.sub(r"[^\w. -]", "_", key)[: LONGEST_NAME - 10]
    return legal if legal == key else f"{legal}-{digest(key)[:6]}"


def _commit() -> dict[str, str]:
    def git(*arguments: str) -> str:
        command = ["git", "-C", str(repo_root()), *arguments]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    edited = git("status", "--porcelain", "--", "src", "stages", "dvc.yaml")
    return {
        "mlflow.source.git.commit": git("rev-parse", "--verify", "--quiet", "HEAD"),
        "code.edited": str(bool(edited)),
    }
