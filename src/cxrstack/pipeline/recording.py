"""Put a finished experiment into MLflow."""

from cxrstack.config import Config
from cxrstack.evaluation.results import Results
from cxrstack.pipeline import artifacts
from cxrstack.tracking import Run, Tracker


def log_experiment(config: Config, results: Results) -> None:
    tracker = Tracker(results.dataset)

    def log_scores(run: Run, name: str, prefix: str = "") -> None:
        figures = results.figures[name]
        run.log_figures({prefix: figures} if prefix else figures)
        run.log_files([artifacts.PLOTS / f"confusion-{name}.png"], "plots")

    with tracker.run(f"{config.experiment}, seed {config.seed}") as parent:
        parent.log_settings(config.model_dump(mode="json"))
        parent.log_figures(results.headline())
        parent.tag("ensemble", results.chosen)
        parent.tag("data.positive_class", results.headline()["data"]["positive_class"])
        parent.log_files([artifacts.METRICS, artifacts.LEADERBOARD, artifacts.PER_CLASS])
        parent.log_files(sorted(artifacts.PLOTS.iterdir()), "plots")

        for name, training in artifacts.trainings(config).items():
            settings = config.models.get(name) or config.meta[name]
            # A network's run is there already, unless the network came by `dvc pull`.
            with tracker.run(name, training["key"]) as run:
                run.log_settings(settings.model_dump(mode="json") | {"seed": config.seed})
                run.log_epochs(training["history"])
                run.log_checkpoints(artifacts.folder_of(config, name))
                members = [member for member, model in config.members.items() if model == name]
                for member in members or [name]:
                    log_scores(run, member, member.removeprefix(name).lstrip("."))
                parent.adopt(name, run)
