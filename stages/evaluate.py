"""Score every member and ensemble on the test images, and write the verdict and the report."""

import pandas as pd

from cxrstack.config import Config
from cxrstack.data.dataset import Dataset
from cxrstack.evaluation import plots
from cxrstack.evaluation.report import Report
from cxrstack.files import write_json
from cxrstack.pipeline import artifacts, gathering
from cxrstack.pipeline.stage import run_stage
from cxrstack.spreadsheet import write_csv


def main(config: Config) -> None:
    dataset, trainings = Dataset.load(artifacts.DATASET), artifacts.trainings(config)
    results = gathering.results(config, dataset)
    histories = {name: each["history"] for name, each in trainings.items() if each["history"]}
    curves = pd.concat({name: pd.DataFrame(rows) for name, rows in histories.items()})
    write_csv(artifacts.PREDICTIONS, gathering.predictions(results))
    write_csv(artifacts.LEADERBOARD, results.leaderboard())
    write_csv(artifacts.PER_CLASS, results.per_class())
    write_csv(artifacts.CURVES, curves.reset_index(0, names="model"))

    trial = gathering.trial(config, results)
    album = plots.Album(artifacts.PLOTS, dataset.synthetic, artifacts.PAPER)
    plots.draw_training(album, histories)
    plots.draw_members(album, results.leaderboard())
    plots.draw_scores(album, trial.answers, dataset.classes)
    for name in results.names:
        plots.draw_confusion(album, name, "test", results.answers("test", name), dataset.classes)

    networks = {name: trainings[name] for name in config.models}
    report = Report(config, trial, gathering.provenance(dataset), networks, results)
    report.write(artifacts.REPORT, artifacts.PLOTS)
    write_json(artifacts.METRICS, report.metrics())


run_stage(main)
