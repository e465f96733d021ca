"""Score the holdout images, or the test images, with each checkpoint of one model."""

import numpy as np

from cxrstack.cache import WorkCache
from cxrstack.config import Config
from cxrstack.data.dataset import Dataset
from cxrstack.files import published, read_json
from cxrstack.networks.scoring import Scorer
from cxrstack.pipeline import artifacts
from cxrstack.pipeline.stage import run_stage
from cxrstack.stacking.scores import write_scores


def main(config: Config, name: str, split: str) -> None:
    # Not in the train stage: stopped before it has stored that stage's outputs, DVC deletes them.
    training = read_json(artifacts.NETWORKS / name / artifacts.TRAINING)
    WorkCache.from_environment().discard_resume_point(training["key"])

    settings = config.models[name]
    dataset, load = Dataset.load(artifacts.DATASET), artifacts.images(config)
    keys = dataset.part(split).image.unique().tolist()
    for member in settings.members(name):
        scorer = Scorer(artifacts.graph(config, member), settings.fit, settings.precision)
        scores, features = scorer.over(keys, load, f"{member}, scoring the {split} images")
        write_scores(artifacts.scores_file(config, split, member), keys, scores, dataset.classes)
        with published(artifacts.features_file(config, split, member)) as draft:
            np.savez(draft, image=keys, features=features)


run_stage(main)
