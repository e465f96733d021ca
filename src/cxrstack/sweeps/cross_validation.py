"""Run the whole pipeline once for each fold or source, and report on the pooled predictions."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from cxrstack.config import Config
from cxrstack.data.dataset import Dataset
from cxrstack.data.sources.listing import list_images
from cxrstack.errors import UserError
from cxrstack.evaluation import plots
from cxrstack.evaluation.report import Report
from cxrstack.evaluation.summary import as_markdown, verdict_lines
from cxrstack.evaluation.trial import Trial
from cxrstack.files import digest, write_json
from cxrstack.pipeline import artifacts, gathering
from cxrstack.pipeline.recording import log_models
from cxrstack.pipeline.reproducing import reproduce
from cxrstack.pipeline.running import current_settings, settled, with_data_ready
from cxrstack.spreadsheet import write_csv
from cxrstack.sweeps.workspaces import SWEEPS, Workspaces
from cxrstack.terminal import say
from cxrstack.tracking.runs import Run, Tracker

MOST_FOLDS = 50


def cross_validate(overrides: list[str], folds: int | None) -> None:
    """With no number of folds, each source is one."""
    config = settled(current := current_settings(), overrides)
    design = f"{folds} grouped folds, pooled" if folds else "each source left out in turn, pooled"
    parts = _by_fold(config, folds) if folds else _by_source(config)
    key = digest(config.model_dump(), design)
    folder = (SWEEPS / f"cross-validation-{key[:6]}").absolute()
    with Workspaces.of_this_repo(current, folder) as workspaces:
        splits = [Dataset.load(workspaces.split(part) / artifacts.DATASET) for part in parts]
        tracker, title = Tracker(), f"{config.experiment}, {design}"
        with tracker.run(title, digest(key, [each.hash for each in splits])) as run:
            done = [
                _run_fold(at, part, workspaces, tracker, run) for at, part in enumerate(parts, 1)
            ]
            report = _pooled([report for report, _ in done], config, design)
            write_csv(folder / "predictions.csv", pd.concat([table for _, table in done]))
            metrics = _write(report, folder)
            run.log_settings(config.model_dump(mode="json"))
            run.log_figures(metrics)
            run.tag("verdict", report.verdict.finding)
            run.describe(as_markdown(verdict_lines(metrics)))
            run.log_files([folder / "report.html", folder / "metrics.json"])
    say(f"\n{verdict_lines(metrics)}\n\nThe report is {SWEEPS / folder.name / 'report.html'}.")


def _with_split(config: Config, **changes: object) -> Config:
    split = config.split.model_copy(update={"test_fold": None, "test_source": None} | changes)
    return config.model_copy(update={"split": split})


def _by_fold(config: Config, folds: int) -> list[Config]:
    if not 2 <= folds <= MOST_FOLDS:
        raise UserError(f"--folds is {folds}: give 2 to {MOST_FOLDS}.")
    return [_with_split(config, test_fold=(fold, folds)) for fold in range(1, folds + 1)]


def _by_source(config: Config) -> list[Config]:
    sources = []
    if Path(config.data.path) != artifacts.PHANTOM:
        images = list_images(with_data_ready(config).data).query("left_out == ''")
        sources = sorted(set(images.source) - {""})
    if not 2 <= len(sources) <= MOST_FOLDS:
        raise UserError(
            f"{config.data.path} names {len(sources)} sources, and --by-source needs 2 to "
            f"{MOST_FOLDS}: give a table with a `source` column, or folders as <source>/<class>."
        )
    if unnamed := (images.source == "").sum():
        raise UserError(f"{unnamed:,} images of {config.data.path} have no source: give each one.")
    for label, own in images.groupby("label").source.unique().items():
        if len(own) == 1:
            raise UserError(
                f"All images of {label!r} come from {own[0]}, so no model can be trained without "
                "it, and this data cannot separate disease from source: add a second source."
            )
    return [_with_split(config, test_source=source) for source in sources]


def _run_fold(
    number: int, config: Config, workspaces: Workspaces, tracker: Tracker, parent: Run
) -> tuple[Report, pd.DataFrame]:
    name = f"fold {number}"
    say(f"Running {name}.")
    with workspaces.trained(config) as repo:
        tests = (f"test@{model}" for model in config.models)
        reproduce(repo, "select", "familiar", *tests, "controls", "probe")
        dataset, trainings = Dataset.load(artifacts.DATASET), artifacts.trainings(config)
        results = gathering.results(config, dataset)
        key = digest(parent.id, number, artifacts.training_keys(config))
        with tracker.run(name, key, parent.id) as run:
            if not run.finished:
                run.log_figures(results.figures[results.selection.chosen])
                board = results.leaderboard()
                run.describe(log_models(tracker, run, name, config, board, artifacts.PLOTS))
        trial = gathering.trial(config, results)
        trial = replace(trial, rows=trial.rows.assign(fold=str(number)))
        networks = {model: trainings[model] for model in config.models}
        report = Report(config, trial, gathering.provenance(dataset), networks)
        return report, gathering.predictions(results).assign(fold=number)


def _pooled(folds: list[Report], config: Config, design: str) -> Report:
    parts = pd.concat(
        fold.data.parts.add_prefix(f"fold {number}: ", axis="index")
        for number, fold in enumerate(folds, 1)
    )
    data = replace(
        folds[0].data,
        parts=parts,
        hash=digest([fold.data.hash for fold in folds]),
        leaked=sum(fold.data.leaked for fold in folds),
    )
    trial = Trial.pooled([fold.trial for fold in folds])
    return Report(config, trial, data, folds[0].networks, design=design)


def _write(report: Report, folder: Path) -> dict[str, Any]:
    album = plots.Album(folder / "plots", report.data.synthetic, folder / "paper")
    trial = report.trial
    plots.draw_scores(album, trial.answers, trial.classes)
    plots.draw_confusion(album, "pooled", "test", trial.answers, trial.classes)
    report.write(folder / "report.html", album.folder)
    write_json(folder / "metrics.json", metrics := report.metrics())
    return metrics
