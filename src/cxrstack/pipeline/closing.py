"""How a run ends: the leaderboard, the result in words, and what to do next."""

from pathlib import Path

import pandas as pd

from cxrstack.evaluation.summary import leaderboard_table, verdict_lines
from cxrstack.files import read_json
from cxrstack.pipeline import artifacts
from cxrstack.terminal import console, say

CLOSED_BY_CALLER = "CXRSTACK_RUN"  # `cxrstack run` closes also when no stage had to run


def command_prefix() -> str:
    return "uv run " if Path("uv.lock").exists() else ""


def show_closing() -> None:
    metrics, prefix = read_json(artifacts.METRICS), command_prefix()
    console.print("", leaderboard_table(pd.read_csv(artifacts.LEADERBOARD)), "", soft_wrap=False)
    if positive := metrics["data"]["positive_class"]:
        say(f"The positive class is {positive}.\n")
    say(verdict_lines(metrics))
    steps = {
        str(artifacts.REPORT): "the report, to open in a browser",
        str(artifacts.GALLERY): "heat maps, and the most confident errors",
        f"{prefix}mlflow ui": "compare runs",
        f"{prefix}cxrstack predict IMAGE_OR_FOLDER": f"use {artifacts.MODEL}",
    }
    if metrics["data"]["synthetic"]:
        steps[f"{prefix}cxrstack run data.path=YOUR_FOLDER"] = "train on your own images"
    say("\n".join(["\nNext:", *(f"  {command:43}# {why}" for command, why in steps.items())]))
