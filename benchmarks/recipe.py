"""The default recipe on a data set: accuracy, stability, time and memory, beside MOZART's recipe.

    python benchmarks/recipe.py DATA NEW_FOLDER [--seeds 0 1 2] [--no-peer]

The first seed starts from no cache. The others share its decoded images and kept views.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd
from common import CXRSTACK, measure, workspace
from steps import PRESETS, in_new_process, plain_keras, preset

from cxrstack.data.images.reading import read_radiograph
from cxrstack.evaluation.probes import STABILITY_CHECKS
from cxrstack.files import read_json


def holdout_changes(folder: Path) -> dict[str, float]:
    """The share of holdout images whose label from the packaged model each change alters."""
    import cxrstack

    split = pd.read_csv(folder / "artifacts/split.csv")
    images = [read_radiograph(Path(path)).image for path in split.path[split.split == "holdout"]]
    model = cxrstack.load(folder / "artifacts/model", decline=False)

    def labels(change) -> np.ndarray:
        return np.array([answer.label for answer in model.predict(map(change, images))])

    before = labels(lambda image: image)
    return {name: (labels(change) != before).mean() for name, change in STABILITY_CHECKS.items()}


def paper_seconds(split: pd.Series) -> float:
    """Extrapolated from the speed of each network's steps. Loading and augmenting count as free."""
    total = 0
    for name in (name for name in PRESETS if PRESETS[name] == "mozart"):
        train, predict = in_new_process(plain_keras, name)
        print(f"{name} in plain Keras: {train:.2f} images/s trained, {predict:.1f} predicted")
        total += preset(name).epochs * (split["train"] / train + split["holdout"] / predict)
    return total


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", nargs="+", default=["0", "1", "2"])
    parser.add_argument("--no-peer", action="store_true")
    arguments = parser.parse_args()
    os.environ.pop("CXRSTACK_CACHE", None)
    folder = workspace(arguments.folder)
    for seed in arguments.seeds:
        command = [CXRSTACK, "run", f"data.path={arguments.data.resolve()}", f"seed={seed}"]
        cost = measure(command, folder)
        if seed == arguments.seeds[0] and not arguments.no_peer:
            paper = paper_seconds(pd.read_csv(folder / "artifacts/split.csv").split.value_counts())
            print(f"The paper's recipe: {paper / 3600:.1f} h, {paper / cost.seconds:.0f} times")
        metrics = read_json(folder / "metrics.json")
        shares = {part: metrics[part]["accuracy"] for part in ("holdout", "test")}
        shares |= in_new_process(holdout_changes, folder)
        shown = "; ".join(f"{name} {share:.2%}" for name, share in shares.items())
        print(f"seed {seed}: {cost}; {metrics['ensemble']}; {shown}", flush=True)
