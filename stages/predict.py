"""Score the holdout and test images with each checkpoint of one model."""

import numpy as np

from cxrstack.config import Config
from cxrstack.data.dataset import Dataset
from cxrstack.networks.device import chosen_precision
from cxrstack.networks.scoring import Scorer
from cxrstack.parallel import chunks
from cxrstack.pipeline import artifacts
from cxrstack.pipeline.stage import run_stage
from cxrstack.stacking.scores import write_scores
from cxrstack.terminal import progress


def main(config: Config, name: str) -> None:
    settings = config.models[name]
    dataset, load = Dataset.load(artifacts.DATASET), artifacts.images(config)
    (artifacts.FEATURES / name).mkdir(parents=True, exist_ok=True)
    for member in settings.members(name):
        checkpoint = artifacts.checkpoint(config, member)
        scorer = Scorer(checkpoint, settings.fit, chosen_precision(settings.precision))
        for split in artifacts.SCORED_SPLITS:
            keys = dataset.part(split).image.unique().tolist()
            parts = chunks(len(keys), 32)
            results = (scorer([load(keys[at]) for at in part]) for part in parts)
            shown = progress(results, f"{member}, scoring the {split} images", len(parts))
            scores, features = map(np.concatenate, zip(*shown, strict=True))
            write_scores(
                artifacts.scores_file(config, split, member), keys, scores, dataset.classes
            )
            np.savez(
                artifacts.FEATURES / name / f"{member}.{split}.npz", image=keys, features=features
            )


run_stage(main)
