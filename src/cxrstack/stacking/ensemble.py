"""A fitted meta-learner over named members, and its two files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, SerializeAsAny
from safetensors.numpy import load_file, save

from cxrstack.files import read_json, write_bytes, write_json
from cxrstack.plugins import collect
from cxrstack.stacking.learner import Learner, State
from cxrstack.stacking.scores import Probabilities

LEARNERS: dict[str, type[Learner]] = collect("cxrstack.stacking.learners", "LEARNERS")
DESCRIPTION, STATE = "ensemble.json", "ensemble.safetensors"


def parse_learner(settings: Any) -> Learner:
    if not isinstance(settings, dict) or settings.get("learner") not in LEARNERS:
        raise ValueError(f"learner must be one of {', '.join(LEARNERS)}")
    return LEARNERS[settings["learner"]].model_validate(settings)


AnyLearner = Annotated[SerializeAsAny[Learner], BeforeValidator(parse_learner)]


def save_arrays(path: Path, arrays: State) -> None:
    write_bytes(path, save({key: np.ascontiguousarray(each) for key, each in arrays.items()}))


@dataclass(frozen=True)
class Ensemble:
    learner: Learner
    members: list[str]
    state: State

    def predict(self, scores: dict[str, Probabilities]) -> Probabilities:
        stacked = np.stack([scores[member] for member in self.members], axis=1)
        return self.learner.predict(self.state, stacked)

    def save(self, folder: Path) -> None:
        write_json(folder / DESCRIPTION, {"learner": dict(self.learner), "members": self.members})
        save_arrays(folder / STATE, self.state)

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored = read_json(folder / DESCRIPTION)
        return cls(parse_learner(stored["learner"]), stored["members"], load_file(folder / STATE))
