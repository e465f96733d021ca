import numpy as np
import pytest
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from cxrstack.stacking.ensemble import LEARNERS, Ensemble, parse_learner
from cxrstack.stacking.learner import Examples, logits, side_by_side
from cxrstack.stacking.learners.shallow import backpropagate, unflatten
from cxrstack.stacking.selection import SelectSettings, choose, out_of_fold


def examples(classes, count=300, signal=2.0, seed=0):
    labels = np.arange(count) % classes
    noise = np.random.default_rng(seed).normal(size=(count, 3, classes))
    scores = softmax(noise + signal * np.eye(classes)[labels][:, None], axis=-1)
    return Examples(scores, labels, np.arange(count), np.ones(count, np.float32))


def learner(name, **settings):
    return parse_learner({"learner": name, **settings})


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("name", LEARNERS)
def test_each_learner_beats_a_member_and_survives_saving(tmp_path, name, classes):
    state = learner(name).fit(examples(classes), seed=0).state
    unseen = examples(classes, seed=1)
    members = dict(zip("abc", unseen.scores.swapaxes(0, 1), strict=True))
    (ensemble := Ensemble(learner(name), list(members), state)).save(tmp_path)
    scores = Ensemble.load(tmp_path).predict(members)
    np.testing.assert_array_equal(scores, ensemble.predict(members))
    np.testing.assert_allclose(scores.sum(axis=1), 1)
    assert (scores.argmax(1) == unseen.labels).mean() > (
        members["a"].argmax(1) == unseen.labels
    ).mean()


@pytest.mark.parametrize("classes", [2, 3])
def test_the_stored_arrays_predict_as_scikit_learn_does(classes):
    seen, unseen = examples(classes, signal=1), examples(classes, signal=1, seed=1).scores
    peers = {
        "forest": (RandomForestClassifier(random_state=0), side_by_side),
        "logistic": (
            LogisticRegression(max_iter=2000),
            lambda scores: side_by_side(logits(scores)),
        ),
    }
    for name, (peer, inputs) in peers.items():
        expected = peer.fit(inputs(seen.scores), seen.labels, seen.weights).predict_proba(
            inputs(unseen)
        )
        ours = learner(name).predict(learner(name).fit(seen, 0).state, unseen)
        np.testing.assert_allclose(ours, expected, atol=1e-9)


@pytest.mark.parametrize("outputs", [1, 3])
def test_the_shallow_networks_gradient_is_the_losss(outputs):
    random, sizes = np.random.default_rng(0), [3, 5, 4, outputs]
    weights = random.normal(size=20 + 24 + 5 * outputs)
    inputs, importance = random.normal(size=(8, 3)), random.uniform(0.5, 2, 8)
    masks = [2.0 * (random.random((8, units)) > 0.5) for units in sizes[1:-1]]
    targets = np.eye(max(outputs, 2))[np.arange(8) % max(outputs, 2)]

    def loss(flat):
        (k1, b1), (k2, b2), (k3, b3) = unflatten(flat, sizes)
        z = (((inputs @ k1 + b1).clip(0) * masks[0]) @ k2 + b2).clip(0) * masks[1] @ k3 + b3
        z = np.hstack([0 * z, z]) if outputs == 1 else z
        return -(importance * (targets * np.log(softmax(z, axis=1))).sum(1)).mean()

    gradient = np.zeros_like(weights)
    layers, gradients = unflatten(weights, sizes), unflatten(gradient, sizes)
    backpropagate(layers, gradients, inputs, targets[:, -outputs:], importance, masks)
    steps = 1e-6 * np.eye(len(weights))
    expected = [(loss(weights + step) - loss(weights - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(gradient, expected, atol=1e-6)


def test_a_forest_cannot_profit_from_twins_out_of_fold():
    twinned = examples(2, count=150, signal=0)[np.repeat(np.arange(150), 2)]
    forest = learner("forest", trees=20)
    assert (
        forest.predict(forest.fit(twinned, 0).state, twinned.scores).argmax(1) == twinned.labels
    ).mean() > 0.95
    assert (out_of_fold(forest, twinned, 5, 0).argmax(1) == twinned.labels).mean() < 0.65


@pytest.mark.parametrize("name", LEARNERS)
def test_a_class_with_one_holdout_image(name):
    few = examples(3, count=12)[np.array([0, 1, 2, 3, 4, 6, 7])]
    np.testing.assert_allclose(out_of_fold(learner(name), few, 5, 0).sum(axis=1), 1)


def test_the_best_wins_and_a_tie_goes_to_the_simpler():
    labels = np.array([0, 0, 0, 0, 0, 1])
    learners = {name: learner(name) for name in ("forest", "shallow", "mean", "logistic")}
    scores = dict.fromkeys(learners, np.eye(2)[[0, 0, 0, 0, 0, 0]])
    assert choose(learners, scores, labels, SelectSettings()) == "mean"
    scores["forest"] = scores["shallow"] = np.eye(2)[[0, 0, 0, 1, 1, 1]]
    assert choose(learners, scores, labels, SelectSettings()) == "shallow"
    assert choose(learners, scores, labels, SelectSettings(by="accuracy")) == "mean"
