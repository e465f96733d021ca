"""A sweep's jobs from best to worst on holdout, with the seeds of one setting taken together."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.ticker import PercentFormatter
from rich.table import Table

from cxrstack.evaluation.plots import BLUE, FAINT, GREY, ORANGE, Album
from cxrstack.spreadsheet import write_csv
from cxrstack.sweeps.plan import SEEDS, Choice, label

MOST_PLOTTED = 30
LOGARITHMIC_FROM = 4  # the largest value, over the smallest


@dataclass(frozen=True)
class Ranking:
    outcomes: list[dict[str, Any]]
    current_seed: int

    @cached_property
    def jobs(self) -> pd.DataFrame:
        jobs = pd.DataFrame(self.outcomes)
        jobs["settings"] = [label(_unseeded(choice)) or "(as they are)" for choice in jobs.choice]
        return jobs[~jobs.choice.map(label).duplicated()]  # a search may try a point twice

    @cached_property
    def table(self) -> pd.DataFrame:
        """A tie goes to the lower loss."""
        table = self.jobs.groupby("settings", sort=False).agg(
            score=("score", "mean"),
            spread=("score", "std"),
            loss=("loss", "mean"),
            **({"alone": ("alone", "mean")} if "alone" in self.jobs else {}),
            ensemble=("ensemble", lambda names: " or ".join(names.unique())),
            runs=("score", "size"),
        )
        return table.round(12).sort_values(["score", "loss"], ascending=[False, True]).reset_index()

    @property
    def winner(self) -> Choice:
        """With the current seed, or else the first: the luckiest seed is no better a recipe."""
        choices = self.jobs.choice[self.jobs.settings == self.table.settings[0]].tolist()
        return next((c for c in choices if c.get("seed") == str(self.current_seed)), choices[0])

    def warnings(self) -> Iterator[str]:
        if self.jobs.synthetic.any():
            yield "The images are synthetic."
        if self.jobs.groupby("settings").data.agg(frozenset).nunique() > 1:
            yield "These settings differ in their holdout images: the scores are not like for like."

    def shown(self) -> Table:
        measure = self.jobs.measure.iloc[0].replace("_", " ")
        alone = ["network alone"] if "alone" in self.table else []
        table = Table(
            box=None, caption=f"Out-of-fold {measure} in percent, ± the seeds' deviation."
        )
        table.add_column("", overflow="fold")
        for title in "holdout", "log loss", *alone, "ensemble", "runs":
            table.add_column(title, justify="right", no_wrap=True)
        for at, row in self.table.iterrows():
            score = f"{100 * row.score:.2f}" + (f" ± {100 * row.spread:.2f}" * (row.runs > 1))
            own = [f"{100 * row.alone:.2f}" for _ in alone]
            cells = row.settings, score, f"{row.loss:.4f}", *own, row.ensemble, str(row.runs)
            table.add_row(*cells, style="bold" if at == 0 else None)
        return table

    def write(self, folder: Path) -> list[Path]:
        write_csv(folder / "ranking.csv", self.table)
        table, values = self.table.head(MOST_PLOTTED), self._swept_number()
        size = (7, 4.0) if values is not None else (8, 1.4 + 0.3 * len(table))
        album = Album(folder, bool(self.jobs.synthetic.any()))
        with album.figure("ranking", "Holdout score, out of fold", size) as figure:
            axes = figure.subplots()
            axes.grid(color=FAINT)
            if values is None:
                jobs = self.jobs[self.jobs.settings.isin(table.settings)]
                colours = [ORANGE] + [BLUE] * (len(table) - 1)
                axes.scatter(table.score, table.settings, 50, colours, zorder=3)
                axes.scatter(jobs.score, jobs.settings, 12, GREY, zorder=2)
                axes.set_ylim(len(table) - 0.5, -0.5)
            else:
                means = self.jobs.score.groupby(values).mean()
                axes.plot(means, "o-", c=BLUE)
                axes.scatter(values, self.jobs.score, 12, GREY, zorder=2)
                best = values[self.jobs.settings == table.settings[0]].iloc[0]
                axes.plot(best, table.score[0], "o", c=ORANGE)
                axes.set_xlabel(table.settings[0].partition("=")[0])
                if 0 < LOGARITHMIC_FROM * values.min() <= values.max():
                    axes.set_xscale("log")
                    axes.xaxis.set_major_formatter("{x:g}")  # its own labels need mathtext
                    axes.minorticks_off()
                    axes.set_xticks(means.index[:: 1 + len(means) // 9])
            (axes.xaxis if values is None else axes.yaxis).set_major_formatter(PercentFormatter(1))
        return [folder / "ranking.csv", folder / "ranking.png"]

    def _swept_number(self) -> pd.Series | None:
        """Each job's value, if one setting was swept and it is a number."""
        swept = pd.DataFrame(map(_unseeded, self.jobs.choice), self.jobs.index)
        if swept.shape[1] != 1:
            return None
        values = pd.to_numeric(swept.iloc[:, 0], errors="coerce")
        return values if values.notna().all() else None


def _unseeded(choice: Choice) -> Choice:
    return {key: value for key, value in choice.items() if key not in SEEDS}
