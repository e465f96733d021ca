"""A random forest, fitted by scikit-learn and stored as arrays of nodes."""

import numpy as np
from pydantic import Field, PositiveInt

from cxrstack.stacking.learner import Examples, Fit, Learner, State, side_by_side
from cxrstack.stacking.scores import Probabilities

LEAF = -1


class Forest(Learner):
    complexity = 3
    trees: int = Field(default=100, ge=1, le=100_000)
    max_depth: PositiveInt | None = None
    min_split: int = Field(default=2, ge=2)
    min_leaf: PositiveInt = 1

    def fit(self, examples: Examples, seed: int) -> Fit:
        from sklearn.ensemble import RandomForestClassifier

        forest = RandomForestClassifier(
            self.trees,
            max_depth=self.max_depth,
            min_samples_split=self.min_split,
            min_samples_leaf=self.min_leaf,
            random_state=seed,
        ).fit(side_by_side(examples.scores), examples.labels, examples.weights)
        trees = [estimator.tree_ for estimator in forest.estimators_]
        parts = ("children_left", "children_right", "feature", "threshold", "value")
        state = {part: np.concatenate([getattr(tree, part) for tree in trees]) for part in parts}
        return Fit(state | {"roots": np.cumsum([0] + [tree.node_count for tree in trees[:-1]])})

    def predict(self, state: State, scores: Probabilities) -> Probabilities:
        inputs = side_by_side(scores).astype(np.float32)  # as scikit-learn's trees see them
        votes = np.zeros((len(inputs), scores.shape[-1]))
        for root in state["roots"]:
            nodes = np.full(len(inputs), root)
            while len(rows := np.flatnonzero(state["children_left"][nodes] != LEAF)):
                at = nodes[rows]
                left = inputs[rows, state["feature"][at]] <= state["threshold"][at]
                nodes[rows] = root + np.where(
                    left, state["children_left"][at], state["children_right"][at]
                )
            votes += state["value"][nodes, 0]
        return votes / len(state["roots"])


LEARNERS = {"forest": Forest}
