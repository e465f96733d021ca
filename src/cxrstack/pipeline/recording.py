"""Put an experiment into MLflow, with a run inside it for each of its models."""

import tempfile
from contextlib import suppress
from pathlib import Path

import pandas as pd

from cxrstack.config import Config, check, shareable, short
from cxrstack.data.dataset import Dataset
from cxrstack.errors import UserError, some_of
from cxrstack.evaluation.summary import as_markdown, verdict_lines
from cxrstack.files import digest, read_json, write_text
from cxrstack.pipeline import artifacts
from cxrstack.pipeline.composing import apply_overrides
from cxrstack.tracking.logged_model import log_model
from cxrstack.tracking.runs import Run, Tracker

ANSWERS = "answers.csv"  # predictions.csv without what could name a patient


def log_experiment(config: Config, dataset: Dataset) -> None:
    tracker, metrics = Tracker(dataset), read_json(artifacts.METRICS)
    settings = config.model_dump(mode="json")
    key = digest(shareable(settings), metrics, artifacts.training_keys(config))
    name = ", ".join([config.experiment, f"seed {config.seed}", *_departures(config)])
    with tracker.run(name, key) as run, tempfile.TemporaryDirectory() as folder:
        if run.finished:
            return
        run.log_settings(settings)
        run.log_figures(metrics)
        run.tag("ensemble", metrics["ensemble"])
        run.tag("verdict", metrics["verdict"]["finding"])
        run.tag("data.positive_class", metrics["data"]["positive_class"])
        predictions = pd.read_csv(artifacts.PREDICTIONS, dtype=str, keep_default_na=False)
        answers = Path(folder, ANSWERS)
        write_text(answers, predictions[["group", "label", "predicted"]].to_csv(index=False))
        tables = artifacts.METRICS, artifacts.LEADERBOARD, artifacts.PER_CLASS
        run.log_files([artifacts.REPORT, answers, *tables])
        run.log_files(sorted(artifacts.PLOTS.iterdir()), "plots")
        board = pd.read_csv(artifacts.LEADERBOARD, keep_default_na=False, dtype={"model": str})
        links = log_models(tracker, run, name, config, board, artifacts.PLOTS)
        run.describe(f"{as_markdown(verdict_lines(metrics))}\n\n{links}")
        log_model(run, artifacts.MODEL)


def log_models(
    tracker: Tracker, parent: Run, title: str, config: Config, board: pd.DataFrame, plots: Path
) -> str:
    """Returns links to their runs, as Markdown."""
    links, rows = [], board.set_index("model").filter(regex="^(test|holdout)_").to_dict("index")
    for name, training in artifacts.trainings(config).items():
        settings = config.models.get(name) or config.meta[name]
        parent.log_losses(name, training["history"])
        # A network's run is there already, unless the network came by `dvc pull`.
        with tracker.run(name, training["key"]) as run:
            run.log_model_settings(settings, config.seed)
            run.log_epochs(training["history"])
            run.log_checkpoints(artifacts.folder_of(config, name))
            for member in config.models[name].members(name) if name in config.models else [name]:
                prefix = f"{member}.".removeprefix(f"{name}.")  # a snapshot's name, or nothing
                run.log_figures(
                    {prefix + k.replace("_", ".", 1): v for k, v in rows[member].items()}
                )
                run.log_files(plots.glob(f"confusion-{member}.png"), "plots")
            links.append(parent.adopt(name, run, title))
    return f"Models: {', '.join(links)}"


def _departures(config: Config) -> list[str]:
    """How the settings differ from their preset's, in few words."""
    with suppress(UserError):  # an experiment of the user's own naming has no preset
        preset = check(apply_overrides({}, [f"experiment={config.experiment}"]), Config)
        sections = {"models", "meta", "split", "select"}
        old, new = (
            shareable(each.model_dump(mode="json", include=sections)) for each in (preset, config)
        )
        old_names, new_names = ({*each.models, *each.meta} for each in (preset, config))
        changes = [
            *(f"with {name}" for name in sorted(new_names - old_names)),
            *(f"without {name}" for name in sorted(old_names - new_names)),
            *(
                f"{short(key)}={value}"
                for key, value in new.items()
                if old.get(key, value) != value
            ),
        ]
        return [some_of(changes, 3)] if changes else []
    return []
