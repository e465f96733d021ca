"""Stacked ensembles for chest X-rays. For research, not for diagnosis."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from cxrstack.startup import spare_the_collector

if TYPE_CHECKING:
    from cxrstack.inference.predictor import Predictor

if "DVC_STAGE" in os.environ:  # here, since it must come before a stage's other imports
    spare_the_collector()


def load(folder: str | os.PathLike[str] = "artifacts/model", decline: bool = True) -> "Predictor":
    """Open a model folder. With `decline` off, it labels even an image that it does not know."""
    from cxrstack.inference.predictor import Predictor

    return Predictor.open(Path(folder), decline)
