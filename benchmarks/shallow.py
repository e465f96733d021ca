"""MOZART1's 600 epochs on as many holdout scores as the paper has, and their logging to MLflow.

python benchmarks/shallow.py
"""

import contextlib
import tempfile
import time

import numpy as np

from cxrstack.stacking.learner import Examples
from cxrstack.stacking.learners.shallow import Shallow
from cxrstack.tracking.runs import Tracker

COUNT = 1446

if __name__ == "__main__":
    labels = np.arange(COUNT) % 2
    positive = np.abs(labels[:, None] - np.random.default_rng(0).beta(0.2, 4, (COUNT, 3)))
    scores = np.stack([1 - positive, positive], axis=-1)
    examples = Examples(scores, labels, np.arange(COUNT), np.ones(COUNT, np.float32))
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        with Tracker().run("mozart1", "key") as run:
            started = time.monotonic()
            fit = Shallow(learner="shallow", learning_rate=1e-5, epochs=600).fit(examples, seed=0)
            fitted = time.monotonic()
            run.log_epochs(fit.history)
        print(f"fit {fitted - started:.1f} s, logging {time.monotonic() - fitted:.1f} s")
