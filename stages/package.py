"""Write the model folder, which predicts on its own."""

import os

from cxrstack.config import Config
from cxrstack.data.dataset import Dataset
from cxrstack.evaluation.summary import card
from cxrstack.files import read_json
from cxrstack.inference.folder import Manifest, Member, write_folder
from cxrstack.pipeline import artifacts
from cxrstack.pipeline.closing import CLOSED_BY_CALLER, show_closing
from cxrstack.pipeline.stage import run_stage
from cxrstack.stacking.ensemble import Ensemble


def main(config: Config) -> None:
    dataset, metrics = Dataset.load(artifacts.DATASET), read_json(artifacts.METRICS)
    ensemble = Ensemble.load(artifacts.META / metrics["ensemble"])
    models = {member: config.models[model] for member, model in config.members.items()}
    manifest = Manifest(
        classes=dataset.classes,
        synthetic=dataset.synthetic,
        preparation=config.data.preparation,
        members={
            name: Member(fit=model.fit, precision=model.precision) for name, model in models.items()
        },
    )
    checkpoints = {member: artifacts.checkpoint(config, member) for member in config.members}
    write_folder(artifacts.MODEL, manifest, ensemble, checkpoints, card(metrics, dataset))
    if CLOSED_BY_CALLER not in os.environ:
        show_closing()


run_stage(main)
