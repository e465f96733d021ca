"""The select stage: choose the ensemble. (A script named select.py would hide Python's module.)"""

from cxrstack.config import Config
from cxrstack.data.dataset import Dataset
from cxrstack.files import write_json
from cxrstack.pipeline import artifacts
from cxrstack.pipeline.stage import run_stage
from cxrstack.stacking.selection import choose


def main(config: Config) -> None:
    dataset = Dataset.load(artifacts.DATASET)
    scores = artifacts.out_of_fold_scores(config, dataset)
    chosen = choose(config.meta, scores, dataset.part("holdout").label.to_numpy(), config.select)
    write_json(artifacts.SELECTION, {"chosen": chosen})


run_stage(main)
