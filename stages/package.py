"""Write the model folder, which predicts on its own, and log the run to MLflow."""

import os

from cxrstack.config import Config
from cxrstack.data.dataset import Dataset
from cxrstack.evaluation.summary import card
from cxrstack.files import read_json
from cxrstack.pipeline import artifacts
from cxrstack.pipeline.assembling import assemble
from cxrstack.pipeline.closing import CLOSED_BY_CALLER, show_closing
from cxrstack.pipeline.recording import log_experiment
from cxrstack.pipeline.stage import run_stage


def main(config: Config) -> None:
    dataset = Dataset.load(artifacts.DATASET)
    assemble(config, dataset).save(artifacts.MODEL, card(read_json(artifacts.METRICS), dataset))
    log_experiment(config, dataset)
    if CLOSED_BY_CALLER not in os.environ:
        show_closing()


run_stage(main)
