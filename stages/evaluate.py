"""Score every member and ensemble on the test images, draw the figures, and log the run."""

import pandas as pd

from cxrstack.config import Config
from cxrstack.data.dataset import Dataset
from cxrstack.evaluation.plots import write_plots
from cxrstack.evaluation.results import Results
from cxrstack.files import read_json, write_json
from cxrstack.pipeline import artifacts
from cxrstack.pipeline.recording import log_experiment
from cxrstack.pipeline.stage import run_stage
from cxrstack.spreadsheet import write_csv
from cxrstack.stacking.ensemble import Ensemble


def main(config: Config) -> None:
    dataset = Dataset.load(artifacts.DATASET)
    holdout, test = (
        artifacts.member_scores(config, dataset, split) for split in artifacts.SCORED_SPLITS
    )
    holdout |= artifacts.out_of_fold_scores(config, dataset)
    test |= {name: Ensemble.load(artifacts.META / name).predict(test) for name in config.meta}
    chosen = read_json(artifacts.SELECTION)["chosen"]
    results = Results(dataset, list(config.members), chosen, {"test": test, "holdout": holdout})

    split = pd.read_csv(artifacts.SPLIT, dtype=str, keep_default_na=False)
    tested = split[split.split == "test"].join(results.predictions(), on="image")
    write_csv(artifacts.PREDICTIONS, tested.drop(columns=["split", "image"]))
    write_csv(artifacts.LEADERBOARD, results.leaderboard())
    write_csv(artifacts.PER_CLASS, results.per_class())

    histories = {
        name: each["history"]
        for name, each in artifacts.trainings(config).items()
        if each["history"]
    }
    curves = pd.concat(
        {name: pd.DataFrame(rows) for name, rows in histories.items()}, names=["model"]
    )
    write_csv(artifacts.CURVES, curves.reset_index("model"))
    write_plots(artifacts.PLOTS, results, histories)
    write_json(artifacts.METRICS, results.headline())
    log_experiment(config, results)


run_stage(main)
