"""A model folder as an MLflow model. MLflow opens it with this module, so it holds no code."""

import tempfile
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import pandas as pd
from mlflow.entities import LoggedModelOutput

from cxrstack.files import digest, file_digest
from cxrstack.inference.folder import CARD, MANIFEST
from cxrstack.inference.predictor import Predictor
from cxrstack.stacking.scores import columns
from cxrstack.tracking.runs import KEY_TAG, Run

NAME, ADDRESS_TAG = "ensemble", "model.uri"


def log_model(run: Run, folder: Path) -> None:
    """The same model is stored once, however many runs end with it."""
    client, key = run.client, digest(*(file_digest(folder / name) for name in (MANIFEST, CARD)))
    same = client.search_logged_models([run.experiment], f"tags.`{KEY_TAG}` = '{key}'")
    if not (model := next((each for each in same if each.status == "READY"), None)):
        model = client.create_logged_model(run.experiment, NAME, run.id, {KEY_TAG: key})
        with tempfile.TemporaryDirectory() as draft:
            # cxrstack is no requirement, since a package index would give a stranger's.
            mlflow.pyfunc.save_model(draft, __name__, str(folder), pip_requirements=["mlflow"])
            client.log_model_artifacts(model.model_id, draft)
        client.finalize_logged_model(model.model_id, "READY")
    client.log_outputs(run.id, [LoggedModelOutput(model.model_id, 0)])
    run.tag(ADDRESS_TAG, f"models:/{model.model_id}")


class Table:
    def __init__(self, predictor: Predictor):
        self.predictor = predictor

    def predict(self, images: Any) -> pd.DataFrame:
        """From what `Predictor.predict` takes, or a table with the column `path`."""
        if isinstance(images, pd.DataFrame):
            images = images["path"] if "path" in images else images.iloc[:, 0]
        classes = self.predictor.classes
        rows = [
            [each.label, each.status, *map(each.probabilities.get, classes)]
            for each in self.predictor.predict(images)
        ]
        return pd.DataFrame(rows, columns=["label", "status", *columns(classes)])


def _load_pyfunc(folder: str) -> Table:
    return Table(Predictor.open(Path(folder)))
