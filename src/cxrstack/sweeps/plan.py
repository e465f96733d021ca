"""What a sweep's command line asks for: fixed settings, swept ones, and Hydra's own."""

import os
import re
from dataclasses import dataclass
from itertools import islice
from typing import Self

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, Override
from hydra.errors import HydraException
from omegaconf import OmegaConf

from cxrstack.config import PRIVATE, short
from cxrstack.errors import UserError
from cxrstack.files import digest
from cxrstack.networks.settings import WEIGHTS_SUFFIXES
from cxrstack.pipeline.composing import CONF, key_of, option_in

SEEDS = ("seed", "split.seed")
UNRANKED = ("report.", "select.sensitivity", "select.precision")
MOST_JOBS = 10_000
Choice = dict[str, str]  # one value for each swept key, as it is written in an override


@dataclass(frozen=True)
class Plan:
    settings: dict[str, str]  # each whole override by its key, in the order given
    swept: tuple[str, ...]
    hydra: dict[str, str]

    @classmethod
    def of(cls, overrides: list[str]) -> Self:
        given = {key_of(text): text for each in overrides for text in _expanded(each)}
        hydra = {k: given.pop(k) for k in list(given) if re.match(r"~?hydra[./]", k)}
        plan = cls(given, tuple(key for key in given if _as_sweep(given[key])), hydra)
        if not plan.swept:
            raise UserError(
                "Nothing is swept: give a setting several values, as in seed=0,1,2, or name a "
                "ready-made sweep, as in sweep=meta-rates."
            )
        for key in (key for key in plan.swept if key.startswith(UNRANKED)):
            raise UserError(f"{key} changes no holdout score: set it in a run without -m.")
        if plan.option("hydra/sweeper") in ("", "basic"):
            plan._check_grid()
        return plan

    def option(self, key: str) -> str:
        """The value that was given to one of Hydra's settings, or else nothing."""
        return self.hydra.get(key, "").partition("=")[2]

    def overrides(self, choice: Choice) -> list[str]:
        return [
            f"{text.partition('=')[0]}={choice[key]}" if key in choice else text
            for key, text in self.settings.items()
        ]

    def first(self) -> Choice:
        return {key: self._values(key)[0] for key in self.swept}

    def stand_ins(self) -> list[str]:
        """Hydra sweeps these in an empty config, and each job applies its values to params.yaml."""
        values = (self.settings[key].partition("=")[2] for key in self.swept)
        return [f"+swept.k{at}={value}" for at, value in enumerate(values)]

    def choice(self, stand_ins: list[str]) -> Choice:
        values = {key_of(text): text.partition("=")[2] for text in stand_ins}
        choice = {key: values[f"swept.k{at}"] for at, key in enumerate(self.swept)}
        # A path is taken as it is written, so Hydra's backslashes must go.
        return {
            k: re.sub(r"\\(.)", r"\1", v) if _is_private(k, v) else v for k, v in choice.items()
        }

    def within(self, section: str) -> str | None:
        """The one model or meta-learner that all swept settings belong to, seeds apart."""
        owners = {tuple(key.split(".")[:2]) for key in self.swept if key not in SEEDS}
        top, *name = owners.pop() if len(owners) == 1 else [""]
        return name[0] if top == section and name else None

    def _values(self, key: str) -> list[str]:
        sweep = _as_sweep(self.settings[key])
        assert sweep
        if isinstance(span := sweep.value(), IntervalSweep):
            return [f"{span.start:g}"]
        return list(islice(sweep.sweep_string_iterator(), MOST_JOBS + 1))

    def _check_grid(self) -> None:
        jobs = 1
        for key in self.swept:
            if (sweep := _as_sweep(self.settings[key])) and sweep.is_interval_sweep():
                raise UserError(f"{key} is an interval: add hydra/sweeper=optuna, or list values.")
            jobs *= len(self._values(key))
        if not 0 < jobs <= MOST_JOBS:
            raise UserError(f"A sweep has 1 to {MOST_JOBS:,} jobs: change {', '.join(self.swept)}.")


def label(choice: Choice) -> str:
    """What sets a job apart, as MLflow may show it."""
    return ", ".join(
        f"{short(key)}={digest(value)[:6] if _is_private(key, value) else value}"
        for key, value in choice.items()
    )


def _is_private(key: str, value: str) -> bool:
    return key in PRIVATE or value.strip("'\"").endswith(WEIGHTS_SUFFIXES)


def _expanded(text: str) -> list[str]:
    if key_of(text) != "sweep":  # Hydra's grammar has no tilde inside a value
        return [re.sub(r"(?<=[=,])~(?=/)", lambda _: os.path.expanduser("~"), text)]
    file = CONF / "sweep" / f"{option_in('sweep', text.partition('=')[2])}.yaml"
    if not OmegaConf.is_list(overrides := OmegaConf.load(file)):
        raise UserError(f"{file} is no list of overrides: start each line with `- `.")
    return list(map(str, overrides))


def _as_sweep(text: str) -> Override | None:
    try:
        override = OverridesParser.create().parse_override(text)
    except HydraException:  # a path, perhaps: if it is wrong, applying it will say so
        return None
    return override if override.is_sweep_override() else None
