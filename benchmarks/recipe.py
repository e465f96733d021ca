"""A recipe on a data set, for three training seeds: accuracy, stability, time and memory.

    python benchmarks/recipe.py DATA FOLDER [KEY=VALUE]... [--seeds 0 1 2]

In a new FOLDER the first seed starts from no cache. Later runs there share what it kept.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from common import CXRSTACK, in_new_process, measure, workspace

from cxrstack.data.images.reading import read_radiograph
from cxrstack.evaluation.probes import STABILITY_CHECKS
from cxrstack.files import read_json

SEEDS = [0, 1, 2]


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


def run_seed(data: Path, folder: Path, seed: int, overrides=(), stability=True) -> dict:
    """Leaves its test predictions in the folder, for `cxrstack compare`."""
    command = [CXRSTACK, "run", f"data.path={data.resolve()}", f"seed={seed}", *overrides]
    cost = measure(command, folder)
    name = "-".join([*overrides, f"seed={seed}"])
    shutil.copy(folder / "artifacts/predictions.csv", folder / f"{name}.csv")
    metrics = read_json(folder / "metrics.json")
    shares = {part: metrics[part]["accuracy"] for part in ("holdout", "test")}
    shares |= in_new_process(holdout_changes, folder) if stability else {}
    shown = "; ".join(f"{name} {share:.2%}" for name, share in shares.items())
    interval = "{:.2%} to {:.2%}".format(*metrics["intervals"]["accuracy"])
    print(f"{name}: {cost}; {metrics['ensemble']}; {shown}; test interval {interval}", flush=True)
    return {"seconds": cost.seconds} | shares


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--no-stability", dest="stability", action="store_false")
    given = parser.parse_args()
    folder = given.folder if (given.folder / "dvc.yaml").exists() else workspace(given.folder)
    runs = [run_seed(given.data, folder, s, given.overrides, given.stability) for s in given.seeds]
    print("mean:", pd.DataFrame(runs).drop(columns="seconds").mean().map("{:.2%}".format).to_dict())
