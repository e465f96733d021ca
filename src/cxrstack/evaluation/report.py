"""report.html and metrics.json. Neither holds an image or a file's name, so both can be sent."""

import math
import platform
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cxrstack.config import Config, shareable
from cxrstack.evaluation import intervals, metrics, wording
from cxrstack.evaluation.provenance import Provenance
from cxrstack.evaluation.results import Results
from cxrstack.evaluation.subgroups import subgroups
from cxrstack.evaluation.trial import BEST_MEMBER, ENSEMBLE, Trial
from cxrstack.evaluation.verdict import Verdict
from cxrstack.files import plain_numbers
from cxrstack.pages import embedded, write_page
from cxrstack.training.sampling import FEWEST_REVISITED

LIBRARIES = ["cxrstack", "tensorflow", "keras", "openvino", "scikit-learn", "numpy", "dvc"]


@dataclass(frozen=True)
class Report:
    """Pooled folds have no `results`, and `design` then says how they were made."""

    config: Config
    trial: Trial
    data: Provenance
    networks: dict[str, dict[str, Any]]  # each model's `device`, and the `key` of its training
    results: Results | None = None
    design: str = ""

    @cached_property
    def verdict(self) -> Verdict:
        return Verdict.of(self.trial, self.data)

    def metrics(self) -> dict[str, Any]:
        """Intervals and sentences are lists, which DVC leaves out of its tables."""
        trial, results, gain = self.trial, self.results, self.trial.against_best_member
        values = {
            "test": metrics.overall(trial.answers),
            **({"holdout": results.figures[trial.names[ENSEMBLE]]["holdout"]} if results else {}),
            "ensemble": trial.names[ENSEMBLE],
            "threshold": results and results.selection.threshold,
            "verdict": vars(self.verdict),
            "intervals": {name: each[1:] for name, each in trial.estimates.overall.items()},
            "against_best_member": {
                "member": trial.names[BEST_MEMBER],
                "images": gain.images,
                "p": gain.p,
                "interval": gain.accuracy[1:],
            },
            "controls": {
                name: {key: figures[key].value for key in ("accuracy", "auc")}
                for name, figures in trial.controls.items()
            },
            "labels_changed": {name: each.value for name, each in trial.stability.items()},
            "declined": trial.declining["share"].value,
            "data": {
                "synthetic": self.data.synthetic,
                "positive_class": trial.classes[1] if len(trial.classes) == 2 else None,
                "leaked_test_images": self.data.leaked,
            },
        }
        return plain_numbers(values)

    def write(self, path: Path, plots: Path) -> None:
        unused = set() if self.data.synthetic else {"phantom"}
        write_page(
            path,
            __file__,
            report=self,
            words=wording,
            draws=intervals.DRAWS,
            fewest_revisited=FEWEST_REVISITED,
            isnan=math.isnan,
            subgroups=list(subgroups(self.trial.rows, self.trial.answers)),
            plot=lambda name: embedded(plots / f"{name}.png"),
            settings=shareable(self.config.model_dump(mode="json", exclude=unused)),
            versions={"Python": platform.python_version()} | {n: version(n) for n in LIBRARIES},
        )
