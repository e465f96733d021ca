"""The select stage: choose the ensemble. (A script named select.py would hide Python's module.)"""

from cxrstack.config import Config
from cxrstack.data.dataset import Dataset
from cxrstack.files import write_json
from cxrstack.pipeline import artifacts
from cxrstack.pipeline.stage import run_stage
from cxrstack.stacking.selection import select


def main(config: Config) -> None:
    dataset = Dataset.load(artifacts.DATASET)
    scores, labels = artifacts.holdout_scores(config, dataset), dataset.part("holdout").label
    fitted = artifacts.blended(config, scores)
    selection = select(config.meta, scores, fitted, labels.to_numpy(), config.select)
    write_json(artifacts.SELECTION, vars(selection))


run_stage(main)
