"""Logistic regression on the members' logits."""

from pydantic import PositiveFloat
from scipy.special import softmax

from cxrstack.stacking.learner import (
    Examples,
    Fit,
    Learner,
    State,
    for_each_class,
    logits,
    side_by_side,
)
from cxrstack.stacking.scores import Probabilities


class Logistic(Learner):
    complexity = 1
    penalty: PositiveFloat = 1

    def fit(self, examples: Examples, seed: int) -> Fit:
        from sklearn.linear_model import LogisticRegression

        model = LogisticRegression(alpha=self.penalty, max_iter=2000)
        model.fit(side_by_side(logits(examples.scores)), examples.labels, examples.weights)
        return Fit({"weights": model.coef_, "biases": model.intercept_})

    def predict(self, state: State, scores: Probabilities) -> Probabilities:
        outputs = side_by_side(logits(scores)) @ state["weights"].T + state["biases"]
        return softmax(for_each_class(outputs), axis=1)


LEARNERS = {"logistic": Logistic}
