"""Fit the shortcut controls, and score the test images with them."""

from cxrstack.config import Config
from cxrstack.data.dataset import Dataset
from cxrstack.evaluation.controls import score_controls
from cxrstack.pipeline import artifacts
from cxrstack.pipeline.stage import run_stage
from cxrstack.stacking.scores import write_scores


def main(config: Config) -> None:
    dataset = Dataset.load(artifacts.DATASET)
    keys = dataset.part("test").image
    for name, scores in score_controls(dataset, artifacts.images(config)).items():
        write_scores(artifacts.CONTROLS / f"{name}.csv", keys, scores, dataset.classes)


run_stage(main)
