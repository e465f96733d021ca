"""Learn what the training images look like, so that the model can decline others."""

from PIL import ImageOps

from cxrstack.config import Config
from cxrstack.data.dataset import Dataset
from cxrstack.inference.familiarity import (
    FITTED_IMAGES,
    INVERTED_IMAGES,
    Familiarity,
    watching_member,
)
from cxrstack.networks.scoring import Scorer
from cxrstack.pipeline import artifacts
from cxrstack.pipeline.stage import run_stage


def main(config: Config) -> None:
    dataset = Dataset.load(artifacts.DATASET)
    holdout = artifacts.member_features(config, dataset, "holdout")
    member = watching_member(holdout)
    settings = config.models[config.members[member]]
    scorer = Scorer(artifacts.graph(config, member), settings.fit, settings.precision)

    train = dataset.part("train").groupby("label").head(FITTED_IMAGES // len(dataset.classes))
    keys, load = train.image.tolist(), artifacts.images(config)
    _, features = scorer.over(keys, load, "Learning the look of the training images")
    _, inverted = scorer([ImageOps.invert(load(key)) for key in keys[:INVERTED_IMAGES]])
    scores = artifacts.member_scores(config, dataset, "holdout")
    labels = train.label.to_numpy()
    familiarity = Familiarity.fit(features, labels, inverted, holdout[member], scores)
    familiarity.save(artifacts.FAMILIARITY)


run_stage(main)
