"""What a meta-learner file declares."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from cxrstack.settings import Settings
from cxrstack.stacking.scores import Probabilities
from cxrstack.training.history import History

State = dict[str, NDArray[Any]]  # plain arrays, so that nothing is ever pickled
SMALLEST_PROBABILITY = 1e-12


@dataclass(frozen=True)
class Examples:
    scores: Probabilities  # by image, member and class
    labels: NDArray[np.int64]
    groups: NDArray[Any]
    weights: NDArray[np.float32]

    def __getitem__(self, rows: NDArray[Any]) -> Self:
        return type(self)(
            self.scores[rows], self.labels[rows], self.groups[rows], self.weights[rows]
        )


@dataclass(frozen=True)
class Fit:
    state: State
    history: History = field(default_factory=list)


class Learner(Settings):
    """Its fields are its settings. Of two that score the same, the less complex is chosen."""

    complexity: ClassVar[int]
    learner: str

    @abstractmethod
    def fit(self, examples: Examples, seed: int) -> Fit: ...

    @abstractmethod
    def predict(self, state: State, scores: Probabilities) -> Probabilities: ...


def side_by_side(scores: Probabilities) -> Probabilities:
    """A column for each member and class. Of two classes, the positive one says it all."""
    return (scores[..., 1:] if scores.shape[-1] == 2 else scores).reshape(len(scores), -1)


def logits(scores: Probabilities) -> Probabilities:
    logs = np.log(scores.clip(SMALLEST_PROBABILITY))
    return logs - logs.mean(axis=-1, keepdims=True)


def for_each_class(outputs: NDArray[Any]) -> NDArray[Any]:
    """Two classes have one sigmoid unit, which is a softmax whose first logit is 0."""
    return np.hstack([np.zeros_like(outputs), outputs]) if outputs.shape[1] == 1 else outputs
