"""Train one base model."""

from cxrstack.cache import WorkCache
from cxrstack.config import Config
from cxrstack.data.dataset import Dataset
from cxrstack.files import write_json
from cxrstack.networks.network import check_weights
from cxrstack.pipeline import artifacts
from cxrstack.pipeline.stage import run_stage
from cxrstack.tracking.runs import Tracker
from cxrstack.training.trainer import Trainer


def main(config: Config, name: str) -> None:
    others = {other: model for other, model in config.models.items() if other != name}
    for model in others.values():
        check_weights(model)
    settings, folder = config.models[name], artifacts.NETWORKS / name
    dataset = Dataset.load(artifacts.DATASET)
    cache = WorkCache.from_environment()
    trainer = Trainer(name, settings, dataset, artifacts.images(config, cache), config.seed, cache)
    with Tracker(dataset).run(name, trainer.key) as run:
        run.log_model_settings(settings, config.seed)
        run.tag("device", trainer.device)
        history = trainer.fit(folder, run.log_epochs, others)
        write_json(
            folder / artifacts.TRAINING,
            {"key": trainer.key, "history": history, "device": str(trainer.device)},
        )
        run.log_checkpoints(folder)


run_stage(main)
