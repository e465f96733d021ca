"""Open MLflow's store: the repo's own, or the one that MLFLOW_TRACKING_URI names."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Experiment
from mlflow.exceptions import MlflowException
from sqlalchemy.exc import SQLAlchemyError

from cxrstack.errors import UserError
from cxrstack.files import published, repo_root
from cxrstack.tracking import SERVER_VARIABLE

EXPERIMENT = "cxrstack"
FOLDER = Path("mlruns")
DATABASE, ARTIFACTS, LOCKS = FOLDER / "mlflow.db", FOLDER / "artifacts", FOLDER / "locks"
TAGS = {"mlflow.experimentKind": "custom_model_development"}  # or the UI opens on GenAI


def open_store() -> tuple[MlflowClient, str]:
    """A client, and the id of the experiment that holds all runs."""
    server = os.environ.get(SERVER_VARIABLE)
    _link_to_the_repos_store()
    with locked("store"), explained_store():  # two processes must not both create it
        if not server and not DATABASE.exists():
            with published(DATABASE.resolve()) as draft:  # MLflow cannot finish a half-made one
                MlflowClient(f"sqlite:///{draft}").search_experiments()
        client = MlflowClient(server or f"sqlite:///{DATABASE.resolve()}?timeout=60")
        if not client.get_experiment_by_name(EXPERIMENT):
            client.create_experiment(EXPERIMENT, None if server else str(ARTIFACTS), TAGS)
        experiment = client.get_experiment_by_name(EXPERIMENT)
        assert experiment
        if experiment.lifecycle_stage != "active":
            client.restore_experiment(experiment.experiment_id)
        if not server:
            _make_paths_relative(experiment)
    return client, experiment.experiment_id


def locked(name: str) -> FileLock:
    return FileLock(LOCKS / name)


@contextmanager
def explained_store() -> Iterator[None]:
    try:
        yield
    except (MlflowException, SQLAlchemyError) as error:
        where = SERVER_VARIABLE if os.environ.get(SERVER_VARIABLE) else f"{DATABASE} and its disk"
        raise UserError(
            f"MLflow's store failed ({str(error).splitlines()[0][:200]}): check {where}."
        ) from error


def _link_to_the_repos_store() -> None:
    """From a side workspace, whose own would be deleted with it."""
    own = (repo_root() / FOLDER).resolve()
    for path in DATABASE, ARTIFACTS, LOCKS:
        if FOLDER.resolve() != own and path.resolve() != own / path.name:
            for folder in FOLDER, own / ARTIFACTS.name, own / LOCKS.name:
                folder.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)  # a link from before the repo was moved
            path.symlink_to(own / path.name)


def _make_paths_relative(experiment: Experiment) -> None:
    """MLflow makes the place of a run's files absolute, and a moved repo would lose them."""
    place = experiment.artifact_location
    if place == str(ARTIFACTS) or not place.endswith(str(ARTIFACTS)):
        return
    with closing(sqlite3.connect(DATABASE, timeout=60)) as database, database:
        for table, column in ("experiments", "artifact_location"), ("runs", "artifact_uri"):
            database.execute(
                f"UPDATE {table} SET {column} = replace({column}, ?, ?) WHERE experiment_id = ?",
                [place, str(ARTIFACTS), experiment.experiment_id],
            )
