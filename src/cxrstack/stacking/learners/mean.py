"""The members' mean. It learns nothing, so it cannot overfit a small holdout part."""

from typing import Literal

from scipy.special import softmax

from cxrstack.stacking.learner import Examples, Fit, Learner, State, logits
from cxrstack.stacking.scores import Probabilities


class Mean(Learner):
    complexity = 0
    of: Literal["logits", "probabilities"] = "logits"

    def fit(self, examples: Examples, seed: int) -> Fit:
        return Fit({})

    def predict(self, state: State, scores: Probabilities) -> Probabilities:
        if self.of == "probabilities":
            return scores.mean(axis=1)
        return softmax(logits(scores).mean(axis=1), axis=1)


LEARNERS = {"mean": Mean}
