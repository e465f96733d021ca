"""How a run ends: the leaderboard, the result in words, and what to do next."""

import pandas as pd

from cxrstack.evaluation.summary import leaderboard_table, sentences
from cxrstack.files import read_json
from cxrstack.pipeline import artifacts
from cxrstack.terminal import console, say

CLOSED_BY_CALLER = "CXRSTACK_RUN"  # `cxrstack run` closes also when no stage had to run


def show_closing() -> None:
    metrics = read_json(artifacts.METRICS)
    console.print("", leaderboard_table(pd.read_csv(artifacts.LEADERBOARD)), "", soft_wrap=False)
    say("\n".join(sentences(metrics)))
    steps = {
        "uv run mlflow ui": "compare runs",
        "uv run cxrstack predict IMAGE_OR_FOLDER": f"use {artifacts.MODEL}",
    }
    if metrics["data"]["synthetic"]:
        steps["uv run cxrstack run data.path=YOUR_FOLDER"] = "train on your own images"
    say("\n".join(["\nNext:", *(f"  {command:43}# {why}" for command, why in steps.items())]))
