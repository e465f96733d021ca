"""Stacked ensembles for chest X-rays. For research, not for diagnosis."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cxrstack.inference.predictor import Predictor


def load(folder: str | os.PathLike[str] = "artifacts/model") -> "Predictor":
    """Open a model folder."""
    from cxrstack.inference.predictor import Predictor

    return Predictor(Path(folder))
