"""Log to MLflow: one run for an experiment, with a run inside it for each model.

A cached stage logs nothing, so a model's run is found again by the hash of what made it.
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

from filelock import FileLock

from cxrstack.config import flattened
from cxrstack.data.dataset import Dataset
from cxrstack.errors import UserError
from cxrstack.training.history import History

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")

from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException

EXPERIMENT = "cxrstack"
FOLDER = Path("mlruns")
KEY_TAG, CHECKPOINTS_TAG = "cxrstack.key", "cxrstack.has_checkpoints"
PARENT_TAG = "mlflow.parentRunId"
PRIVATE = ("data.path", "data.images", "data.watched")  # a folder's name can be a patient's


@dataclass
class Run:
    client: MlflowClient
    id: str
    epochs_logged: int = 0

    def log_settings(self, settings: dict[str, Any]) -> None:
        shown = {key: str(value) for key, value in flattened(settings) if key not in PRIVATE}
        for key, value in shown.items():
            if value.endswith((".h5", ".safetensors")):
                shown[key] = Path(value).name
        params = [Param(re.sub(r"[^\w. -]", "_", key), value) for key, value in shown.items()]
        self.client.log_batch(self.id, params=params)

    def log_epochs(self, history: History) -> None:
        """Those that the run does not have yet."""
        rows = history[self.epochs_logged :]
        self._log([(key, row[key], int(row["epoch"])) for row in rows for key in row])
        self.epochs_logged += len(rows)

    def log_figures(self, figures: dict[str, Any]) -> None:
        self._log(
            [(key, value, 0) for key, value in flattened(figures) if isinstance(value, int | float)]
        )

    def log_files(self, files: Iterable[Path], folder: str | None = None) -> None:
        for file in files:
            self.client.log_artifact(self.id, str(file), folder)

    def log_checkpoints(self, folder: Path) -> None:
        """Once: a model that is reused is not stored again."""
        if CHECKPOINTS_TAG not in self.client.get_run(self.id).data.tags:
            self.client.log_artifacts(self.id, str(folder), "checkpoints")
            self.tag(CHECKPOINTS_TAG, True)

    def tag(self, key: str, value: object) -> None:
        self.client.set_tag(self.id, key, str(value))

    def adopt(self, name: str, child: "Run") -> None:
        """A model that was reused stays inside the run that made it, and is linked to."""
        self.tag(f"model.{name}", child.id)
        if PARENT_TAG not in self.client.get_run(child.id).data.tags:
            child.tag(PARENT_TAG, self.id)

    def _log(self, values: list[tuple[str, float, int]]) -> None:
        now = int(time.time() * 1000)
        metrics = [Metric(key, float(value), now, step) for key, value, step in values]
        self.client.log_batch(self.id, metrics)


class Tracker:
    def __init__(self, dataset: Dataset):
        self.tags = {
            "data.hash": dataset.hash,
            "data.synthetic": str(dataset.synthetic),
        } | _commit()
        server = os.environ.get("MLFLOW_TRACKING_URI")
        FOLDER.mkdir(exist_ok=True)
        try:
            with FileLock(FOLDER / "mlflow.lock"):  # two processes must not both create the store
                self.client = MlflowClient(server or f"sqlite:///{FOLDER.absolute()}/mlflow.db")
                self.experiment = self._experiment(
                    None if server else (FOLDER / "artifacts").absolute().as_uri()
                )
        except MlflowException as error:
            raise UserError(
                f"MLflow's store cannot be opened ({error.message.splitlines()[0][:200]}): check "
                f"{'MLFLOW_TRACKING_URI' if server else FOLDER / 'mlflow.db'}."
            ) from error

    @contextmanager
    def run(self, name: str, key: str | None = None) -> Iterator[Run]:
        """The run that has this key, or else a new one."""
        if run := key and self.find(key):
            self.client.update_run(run.id, "RUNNING")
        else:
            tags = self.tags | ({KEY_TAG: key} if key else {})
            run = Run(
                self.client, self.client.create_run(self.experiment, None, tags, name).info.run_id
            )
        status = "FAILED"
        try:
            yield run
            status = "FINISHED"
        except KeyboardInterrupt:
            status = "KILLED"
            raise
        finally:
            self.client.set_terminated(run.id, status)

    def find(self, key: str) -> Run | None:
        for found in self.client.search_runs([self.experiment], f"tags.`{KEY_TAG}` = '{key}'"):
            return Run(self.client, found.info.run_id, int(found.data.metrics.get("epoch", 0)))
        return None

    def _experiment(self, artifacts: str | None) -> str:
        if found := self.client.get_experiment_by_name(EXPERIMENT):
            if found.lifecycle_stage != "active":
                self.client.restore_experiment(found.experiment_id)
            return found.experiment_id
        tags = {"mlflow.experimentKind": "custom_model_development"}  # or the UI opens on GenAI
        return self.client.create_experiment(EXPERIMENT, artifacts, tags)


def _commit() -> dict[str, str]:
    def git(*arguments: str) -> str:
        return subprocess.run(["git", *arguments], capture_output=True, text=True).stdout.strip()

    edited = git("status", "--porcelain", "--", "src", "stages", "dvc.yaml")
    return {
        "mlflow.source.git.commit": git("rev-parse", "--verify", "--quiet", "HEAD"),
        "code.edited": str(bool(edited)),
    }
