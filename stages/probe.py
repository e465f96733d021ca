"""Run the ensemble again: with the lungs covered, on changed images, and for heat maps."""

from collections.abc import Iterable

from PIL import Image

from cxrstack.config import Config
from cxrstack.data.dataset import Dataset
from cxrstack.evaluation.gallery import write_gallery
from cxrstack.evaluation.probes import COVERED, STABILITY_CHECKS, covered, sample_of
from cxrstack.files import write_json
from cxrstack.inference.predictor import Predictor, scores_of
from cxrstack.pipeline import artifacts
from cxrstack.pipeline.assembling import assemble
from cxrstack.pipeline.stage import run_stage
from cxrstack.stacking.scores import write_scores
from cxrstack.terminal import progress


def main(config: Config) -> None:
    dataset, load = Dataset.load(artifacts.DATASET), artifacts.images(config)
    predictor = Predictor(assemble(config, dataset), decline=False)
    files = artifacts.ingested().drop_duplicates("image").set_index("image")
    test = dataset.part("test")
    keys = sample_of(test, config.report.sample)

    def score(name: str, images: Iterable[Image.Image]) -> None:
        answers = progress(predictor.answer(images), f"Checking: {name}", len(keys))
        write_scores(artifacts.PROBES / f"{name}.csv", keys, scores_of(answers), dataset.classes)

    images, by = covered(files.loc[keys], load, config.data.preparation)
    score(COVERED, images)
    write_json(artifacts.COVERING, {"by": by})
    for name, change in STABILITY_CHECKS.items():
        score(name, map(change, map(load, keys)))

    scores = predictor.model.ensemble.predict(artifacts.member_scores(config, dataset, "test"))
    write_gallery(artifacts.GALLERY, test.join(files.path, on="image"), scores, predictor, load)


run_stage(main)
