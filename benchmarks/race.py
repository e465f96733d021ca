"""cxrstack beside its peers, on one split and in one run. It writes race.md and race.png.

    python benchmarks/race.py DATA NEW_FOLDER

A peer's time to train is a multiple of cxrstack's whole time. timm tries each of its networks
briefly. The best on the holdout images then gets timm's long run, and AutoGluon's.
"""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
from common import REPO, in_new_process, measure, workspace
from matplotlib.ticker import PercentFormatter
from recipe import SEEDS, run_seed
from steps import PRESETS, plain_keras, preset

from cxrstack.evaluation.plots import BLUE, FAINT, GREY, ORANGE, Album
from cxrstack.files import read_json

PEERS, ENVIRONMENT = REPO / "benchmarks/peers", REPO / ".cache/peers"
PYTHON = str(ENVIRONMENT / "bin/python")
NETWORKS = [("mobilenetv3_large_100.ra_in1k", 160), ("resnet18.tv_in1k", 128)]
BRIEF, LONG = 1 / 3, 2
PUBLISHED = 0.9917


def install_peers() -> None:
    """With their weights and their bytecode, so that neither is timed."""
    if not ENVIRONMENT.exists():
        subprocess.run(["uv", "venv", "-p", sys.executable, ENVIRONMENT], check=True)
    install = ["uv", "pip", "install", "-p", PYTHON, "-r", PEERS / "requirements.txt"]
    subprocess.run(install, check=True)
    fetch = "; ".join(f"timm.create_model({name!r}, True)" for name, _ in NETWORKS)
    subprocess.run([PYTHON, "-c", f"import autogluon.multimodal, timm; {fetch}"], check=True)


def peer(name: str, network: tuple[str, int], seconds: float, folder: Path) -> dict:
    result = folder / "peer.json"
    arguments = folder / "artifacts/split.csv", result, seconds, *network
    cost = measure([PYTHON, str(PEERS / f"{name.lower()}_tuned.py"), *map(str, arguments)], folder)
    row = {"who": name, "how": "{} at {} px".format(*network), "seconds": cost.seconds}
    print(row := row | read_json(result), flush=True)
    return row


def paper(folder: Path) -> dict:
    """Extrapolated from the speed of each network's steps. Loading and augmenting count as free."""
    split, seconds = pd.read_csv(folder / "artifacts/split.csv").split.value_counts(), 0
    for name in (name for name in PRESETS if PRESETS[name] == "mozart"):
        train, predict = in_new_process(plain_keras, name)
        seconds += preset(name).epochs * (split["train"] / train + split["holdout"] / predict)
    how = "plain Keras, time extrapolated, accuracy as published"
    return {"who": "MOZART", "how": how, "seconds": seconds, "test": PUBLISHED}


def write(table: pd.DataFrame, folder: Path) -> None:
    lines = ["| | | time | holdout | test |", "| --- | --- | --- | --- | --- |"]
    for row in table.itertuples():
        shares = " | ".join("" if pd.isna(s) else f"{s:.2%}" for s in (row.holdout, row.test))
        lines.append(f"| {row.who} | {row.how} | {row.seconds:,.0f} s | {shares} |")
    (folder / "race.md").write_text("\n".join([*lines, ""]))
    print(*lines, sep="\n")

    with Album(folder, False).figure("race", "Test accuracy against time", (6.4, 4)) as figure:
        axes = figure.subplots(subplot_kw={"xscale": "log", "xlabel": "Minutes"})
        styles = {"cxrstack": (ORANGE, "o"), "timm": (BLUE, "s"), "AutoGluon": (BLUE, "^")}
        for who, rows in table.groupby("who", sort=False):
            colour, marker = styles.get(who, (GREY, "x"))
            label = who if who in styles else f"{who}, as published; time extrapolated"
            axes.scatter(rows.seconds / 60, rows.test, 60, colour, marker=marker, label=label)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_major_formatter(PercentFormatter(1, 1))
        axes.grid(color=FAINT)
        axes.set_axisbelow(True)
        figure.legend(loc="outside lower center", ncols=2)


if __name__ == "__main__":
    data, folder = Path(sys.argv[1]), workspace(Path(sys.argv[2]).resolve())
    os.environ["PYTHONPATH"] = str(folder / "src")  # the peers borrow its augmentation
    install_peers()
    runs = pd.DataFrame(run_seed(data, folder, seed) for seed in SEEDS)
    seconds = runs.seconds[0]
    how = "the default recipe, report included; mean of three seeds"
    rows = [{"who": "cxrstack", "how": how, **runs.mean(), "seconds": seconds}]
    tried = {network: peer("timm", network, BRIEF * seconds, folder) for network in NETWORKS}
    best = max(tried, key=lambda network: tried[network]["holdout"])
    rows += [*tried.values(), peer("timm", best, LONG * seconds, folder)]
    rows += [peer("AutoGluon", best, seconds, folder), paper(folder)]
    write(pd.DataFrame(rows), folder)
