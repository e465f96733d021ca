"""The figures of a run, as files for a paper."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.metrics import precision_recall_curve, roc_curve

from cxrstack.evaluation.intervals import share
from cxrstack.evaluation.metrics import Answers, confusion
from cxrstack.files import published
from cxrstack.training.history import History

BLUE, ORANGE, GREY, FAINT = "#2563a8", "#d9730d", "#8a94a3", "#e4e7ec"
CALIBRATION_EDGES = [0.05, 0.2, 0.4, 0.6, 0.8, 0.95]  # most scores lie near the ends
STYLE = {
    "text.parse_math": False,  # a class name with dollar signs stays text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "figure.constrained_layout.use": True,
    "legend.frameon": False,
    "savefig.dpi": 150,
    "pdf.fonttype": 42,  # journals refuse matplotlib's default
}


@dataclass(frozen=True)
class Album:
    """Writes figures into a folder as PNG, and into `vectors` as PDF."""

    folder: Path
    synthetic: bool
    vectors: Path | None = None

    @contextmanager
    def figure(self, name: str, title: str, size: tuple[float, float]) -> Iterator[Figure]:
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
            warnings.filterwarnings("ignore", "Glyph")
            yield (figure := Figure(size))
            figure.suptitle(title + " (synthetic)" * self.synthetic)
            with published(self.folder / f"{name}.png") as draft:
                figure.savefig(draft, metadata={"Software": None})
            if self.vectors:
                figure.set_layout_engine("none")  # it is laid out already
                with published(self.vectors / f"{name}.pdf") as draft:
                    figure.savefig(draft, metadata={"CreationDate": None})


def draw_training(album: Album, histories: dict[str, History]) -> None:
    with album.figure("schedule", "Learning rate at the start of each epoch", (6, 3.2)) as figure:
        axes = figure.subplots(subplot_kw={"xlabel": "Epoch"})
        for name, history in histories.items():
            if "learning_rate" in history[0]:
                axes.plot("epoch", "learning_rate", ".-", data=pd.DataFrame(history), label=name)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend()
    for name, history in histories.items():
        with album.figure(f"curves-{name}", name, (12, 3)) as figure:
            _curves(figure, pd.DataFrame(history))


def draw_members(album: Album, board: pd.DataFrame) -> None:
    title, size = "Members and ensembles on the test images", (10, 1.4 + 0.3 * len(board))
    colours = np.select([board.chosen, board.kind == "ensemble"], [ORANGE, BLUE], GREY)
    names = board.model + np.where(board.chosen, " (chosen)", "")
    measures = "accuracy", "precision", "recall", "f1"
    with album.figure("members", title, size) as figure:
        for axes, measure in zip(figure.subplots(1, 4, sharey=True), measures, strict=True):
            axes.scatter(board[f"test_{measure}"], names, c=colours, zorder=2)
            axes.set(title=measure.capitalize(), ylim=(len(board) - 0.5, -0.5))
            axes.xaxis.set(major_formatter=PercentFormatter(1, 1), major_locator=MaxNLocator(3))
            axes.grid(axis="y", color=FAINT)


def draw_confusion(
    album: Album, name: str, part: str, answers: Answers, classes: list[str]
) -> None:
    side, counts = 2.6 + 0.6 * len(classes), confusion(answers)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    with album.figure(f"confusion-{name}", f"{name}, {part}", (side + 0.4, side)) as figure:
        axes = figure.subplots(subplot_kw={"xlabel": "Predicted", "ylabel": "True"})
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        axes.set_xticks(range(len(classes)), classes, rotation=30, ha="right")
        axes.set_yticks(range(len(classes)), classes)
        for (row, column), count in np.ndenumerate(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, f"{count:,}", ha="center", va="center", color=colour)


def draw_scores(album: Album, answers: Answers, classes: list[str]) -> None:
    """ROC, precision against recall, and calibration: of the positive class, or of each."""
    shown = [
        (classes[at], answers.labels == at, answers.scores[:, at])
        for at in ([1] if len(classes) == 2 else range(len(classes)))
        if 0 < (answers.labels == at).mean() < 1
    ]

    @contextmanager
    def square(name: str, title: str, x: str, y: str) -> Iterator[Axes]:
        with album.figure(name, title, (4.2, 3.8)) as figure:
            limits = -0.02, 1.02
            yield (axes := figure.add_subplot(xlabel=x, ylabel=y, xlim=limits, ylim=limits))
            # Named here, since a legend would skip a class whose name starts with an underscore.
            lines = [line for line in axes.lines if line.get_linestyle() == "-"]
            axes.legend(lines, [name for name, _, _ in shown])

    with square("roc", "ROC", "1 - specificity", "Sensitivity") as axes:
        axes.plot([0, 1], [0, 1], ":", c=GREY)
        for _, true, scores in shown:
            axes.plot(*roc_curve(true, scores)[:2])
    with square("precision-recall", "Precision and recall", "Recall", "Precision") as axes:
        for _, true, scores in shown:
            precision, recall, _ = precision_recall_curve(true, scores)
            (line,) = axes.step(recall, precision, where="post")
            axes.axhline(true.mean(), ls=":", c=line.get_color())
    with square("calibration", "Calibration", "Mean score", "Share that has the class") as axes:
        axes.plot([0, 1], [0, 1], ":", c=GREY)
        for _, true, scores in shown:
            bands = np.digitize(scores, CALIBRATION_EDGES)
            rows = [bands == band for band in np.unique(bands)]
            value, low, high = np.transpose([share(true[at], answers.groups[at]) for at in rows])
            means = [scores[at].mean() for at in rows]
            (line,) = axes.plot(means, value, "o-", lw=0)
            axes.vlines(means, low, high, line.get_color(), alpha=0.4)


def _curves(figure: Figure, history: pd.DataFrame) -> None:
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
