"""The figures of a run, as files for a paper."""

from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cxrstack.evaluation.metrics import confusion
from cxrstack.evaluation.results import Results
from cxrstack.training.history import History

BLUE, ORANGE, GREY = "#2563a8", "#d9730d", "#8a94a3"
STYLE = {
    "text.parse_math": False,  # a class name with dollar signs stays text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
    "legend.frameon": False,
    "savefig.dpi": 150,
}


def write_plots(folder: Path, results: Results, histories: dict[str, History]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    note = " (synthetic)" if results.dataset.synthetic else ""

    def save(name: str, title: str, figure: Figure) -> None:
        figure.suptitle(title + note)
        figure.savefig(folder / f"{name}.png", metadata={"Software": None})

    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        save("members", "Members and ensembles on the test images", _comparison(results))
        save("schedule", "Learning rate at the start of each epoch", _schedule(histories))
        for name, history in histories.items():
            save(f"curves-{name}", name, _curves(pd.DataFrame(history)))
        for name, scores in results.scores["test"].items():
            counts = confusion(results.labels("test"), scores)
            save(f"confusion-{name}", f"{name}, test", _confusion(counts, results.dataset.classes))


def _comparison(results: Results) -> Figure:
    board = results.leaderboard()
    figure = Figure((10, 1.4 + 0.3 * len(board)))
    colours = np.select([board.chosen, board.kind == "ensemble"], [ORANGE, BLUE], GREY)
    measures = "accuracy", "precision", "recall", "f1"
    for axes, measure in zip(figure.subplots(1, 4, sharey=True), measures, strict=True):
        axes.scatter(
            board[f"test_{measure}"],
            board.model + np.where(board.chosen, " (chosen)", ""),
            c=colours,
            zorder=2,
        )
        axes.set(title=measure.capitalize(), ylim=(len(board) - 0.5, -0.5))
        axes.xaxis.set(major_formatter=PercentFormatter(1, 1), major_locator=MaxNLocator(3))
        axes.grid(axis="y", color="#e4e7ec")
    return figure


def _schedule(histories: dict[str, History]) -> Figure:
    figure = Figure((6, 3.2))
    axes = figure.subplots(subplot_kw={"xlabel": "Epoch"})
    for name, history in histories.items():
        if "learning_rate" in history[0]:
            axes.plot("epoch", "learning_rate", ".-", data=pd.DataFrame(history), label=name)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend()
    return figure


def _curves(history: pd.DataFrame) -> Figure:
    figure = Figure((12, 3))
    measures = "loss", "accuracy", "precision", "recall"
    marker = "." if len(history) < 60 else ""
    for axes, measure in zip(figure.subplots(1, 4), measures, strict=True):
        for part, colour in ("train", BLUE), ("validation", ORANGE):
            axes.plot(
                history.epoch, history[f"{part}_{measure}"], c=colour, marker=marker, label=part
            )
        axes.set(title=measure.capitalize(), xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    figure.axes[0].legend()
    return figure


def _confusion(counts: np.ndarray, classes: list[str]) -> Figure:
    side = 2.6 + 0.6 * len(classes)
    figure = Figure((side + 0.4, side))
    axes = figure.subplots(subplot_kw={"xlabel": "Predicted", "ylabel": "True"})
    shares = counts / counts.sum(axis=1, keepdims=True)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(range(len(classes)), classes, rotation=30, ha="right")
    axes.set_yticks(range(len(classes)), classes)
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour)
    return figure
