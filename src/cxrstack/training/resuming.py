"""The state of a training after its last finished epoch, keyed by all that it depends on."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from cxrstack.files import published
from cxrstack.networks.engine import Arrays
from cxrstack.networks.runtime import keras
from cxrstack.training.history import History
from cxrstack.training.sampling import Sampler


@dataclass(frozen=True)
class ResumePoint:
    folder: Path
    model: keras.Model
    sampler: Sampler

    def restore(self) -> History:
        """Put the model, its optimiser and the sampler back. The history is empty at the start."""
        if not (self.folder / "state.npz").exists():
            return []
        history, self.sampler.errors, self.sampler.visits, *values = self._read("state")
        for variable, value in zip(self._variables(), values, strict=True):
            variable.assign(value)
        return json.loads(str(history))

    def save(self, history: History, kept_epochs: list[int]) -> None:
        """The state is published between a new checkpoint and the removal of what it replaces."""
        if len(history) in kept_epochs:
            self._write(f"epoch{len(history)}", self.model.get_weights())
        values = (variable.numpy() for variable in self._variables())
        self._write(
            "state", [json.dumps(history), self.sampler.errors, self.sampler.visits, *values]
        )
        wanted = {"state", *(f"epoch{epoch}" for epoch in kept_epochs)}
        for file in self.folder.iterdir():
            if file.stem not in wanted:
                file.unlink()

    def weights(self, epoch: int) -> Arrays:
        return self._read(f"epoch{epoch}")

    def _variables(self) -> list[keras.Variable]:
        return [*self.model.variables, *self.model.optimizer.variables]  # with dropout's seeds

    def _write(self, name: str, arrays: Iterable[ArrayLike]) -> None:
        with published(self.folder / f"{name}.npz") as draft:
            np.savez(draft, *arrays)

    def _read(self, name: str) -> Arrays:
        with np.load(self.folder / f"{name}.npz") as stored:
            return list(stored.values())
