"""One job of a sweep. It stops at the out-of-fold holdout scores, and sees no test score."""

import os
import socket
import tempfile
import traceback
from contextlib import chdir, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from hydra.core.hydra_config import HydraConfig

from cxrstack.config import Config
from cxrstack.data.dataset import Dataset
from cxrstack.errors import UserError
from cxrstack.evaluation.plots import Album, draw_confusion
from cxrstack.evaluation.results import Results
from cxrstack.evaluation.summary import as_markdown
from cxrstack.files import digest, write_json
from cxrstack.pipeline import artifacts
from cxrstack.pipeline.recording import log_models
from cxrstack.pipeline.running import settled
from cxrstack.stacking.learner import SMALLEST_PROBABILITY
from cxrstack.stacking.selection import select
from cxrstack.sweeps.plan import Choice, Plan, label
from cxrstack.sweeps.workspaces import Workspaces
from cxrstack.terminal import say
from cxrstack.tracking.runs import JOB_VARIABLE, Tracker

OUTCOME = "outcome.json"


@dataclass(frozen=True)
class Job:
    """Hydra's task function."""

    plan: Plan
    workspaces: Workspaces
    folder: Path
    sweep_run: str

    def __call__(self, _: object) -> float:
        """The score, for a sweeper that searches. A job that fails has the worst."""
        if not self.workspaces.splits.is_dir():
            raise UserError(
                f"The node {socket.gethostname()} does not see {self.workspaces.root}: put the "
                "repo and the images on storage that all nodes share, under the same path."
            )
        hydra = HydraConfig.get()
        choice = self.plan.choice(list(hydra.overrides.task))
        os.environ.update(self.workspaces.environment | {JOB_VARIABLE: self._key(choice)})
        with chdir(self.workspaces.root):
            try:
                outcome = self._run(choice)
                say(f"{label(choice)}: {outcome['score']:.2%} on holdout.")
            except Exception as error:
                if not isinstance(error, UserError | OSError):
                    traceback.print_exc()
                outcome = {"error": str(error)}
                say(f"{label(choice)} failed, and the sweep goes on.")
                self._log_failure(choice)
        write_json(self.folder / str(hydra.job.num) / OUTCOME, {"choice": choice} | outcome)
        return outcome.get("score", 0.0)

    def _run(self, choice: Choice) -> dict[str, Any]:
        config = settled(self.workspaces.params, self.plan.overrides(choice))
        with self.workspaces.trained(config):
            dataset = Dataset.load(artifacts.DATASET)
            scores = artifacts.holdout_scores(config, dataset)
            labels = dataset.part("holdout").label.to_numpy()
            fitted = artifacts.blended(config, scores)
            selection = select(config.meta, scores, fitted, labels, config.select)
            # A learner that is never the chosen one would otherwise give every job the same score.
            judged = name if (name := self.plan.within("meta")) in config.meta else selection.chosen
            own = scores[judged][np.arange(len(labels)), labels].clip(SMALLEST_PROBABILITY)
            outcome: dict[str, Any] = {
                "score": config.select.score(labels, scores[judged]),
                "loss": float(-np.log(own).mean()),
                "ensemble": judged,
                "measure": config.select.by,
                "data": dataset.hash,
                "synthetic": dataset.synthetic,
            }
            if (model := self.plan.within("models")) and model in config.models:
                members = config.models[model].members(model)
                outcome["alone"] = max(config.select.score(labels, scores[m]) for m in members)
            results = Results(dataset, list(config.members), selection, {"holdout": scores}, fitted)
            self._log(choice, config, results, outcome)
        return outcome

    def _log(
        self, choice: Choice, config: Config, results: Results, outcome: dict[str, Any]
    ) -> None:
        tracker, judged, dataset = Tracker(results.dataset), outcome["ensemble"], results.dataset
        key = self._key(choice, artifacts.training_keys(config))
        with (
            tracker.run(label(choice), key, self.sweep_run) as run,
            tempfile.TemporaryDirectory() as plots,
        ):
            if run.finished:
                return
            run.log_settings(config.model_dump(mode="json"))
            run.log_figures(results.figures[judged] | {"holdout.loss": outcome["loss"]})
            run.tag("ensemble", judged)
            album = Album(Path(plots), dataset.synthetic)
            answers = results.answers("holdout", judged)
            draw_confusion(album, f"{judged}-holdout", "out of fold", answers, dataset.classes)
            run.log_files(album.folder.iterdir(), "plots")
            links = log_models(
                tracker, run, label(choice), config, results.leaderboard(), album.folder
            )
            run.describe(f"{as_markdown(label(choice))}\n\n{links}")

    def _log_failure(self, choice: Choice) -> None:
        title, key = label(choice), self._key(choice)
        with suppress(UserError, OSError):  # the store may be what failed
            tracker = Tracker()
            with tracker.run(title, key, self.sweep_run) as run:
                run.failed = True
                for name, stray in tracker.strays(key).items():
                    run.adopt(name, stray, title)

    def _key(self, choice: Choice, *more: object) -> str:
        return digest(self.sweep_run, choice, *more)
