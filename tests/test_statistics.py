import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import brentq
from scipy.special import expit, softmax
from sklearn import metrics

from cxrstack.evaluation.intervals import Estimates, share
from cxrstack.evaluation.metrics import Answers, overall, per_class
from cxrstack.evaluation.pairing import Comparison, sign_flip_test
from cxrstack.evaluation.subgroups import subgroups
from cxrstack.evaluation.wording import number
from cxrstack.stacking.thresholds import decide, threshold_for


def answers(labels, scores, groups=None):
    groups = np.arange(len(labels)) if groups is None else groups
    return Answers(np.asarray(labels), groups, scores, decide(scores))


def two(positive):
    return np.column_stack([1 - np.asarray(positive), positive])


@given(st.integers(2, 4), st.integers(0, 1000))
def test_metrics_agree_with_scikit_learn(classes, seed):
    labels = np.r_[np.arange(40) % classes, [0] * 15]
    noise = np.random.default_rng(seed).normal(size=(55, classes))
    scores = softmax(noise + np.eye(classes)[labels], axis=1)
    predicted = scores.argmax(1)
    how = {"average": "binary" if classes == 2 else "macro", "zero_division": 0}
    specificities = [metrics.recall_score(labels != at, predicted != at) for at in range(classes)]
    assert overall(answers(labels, scores)) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(labels, predicted),
            "balanced_accuracy": metrics.balanced_accuracy_score(labels, predicted),
            "precision": metrics.precision_score(labels, predicted, **how),
            "recall": metrics.recall_score(labels, predicted, **how),
            "specificity": specificities[1] if classes == 2 else np.mean(specificities),
            "f1": metrics.f1_score(labels, predicted, **how),
            "auc": metrics.roc_auc_score(
                labels, scores[:, 1] if classes == 2 else scores, multi_class="ovr"
            ),
            "errors": (labels != predicted).sum(),
            "images": 55,
        }
    )


def test_one_class_gives_only_the_figures_that_it_can():
    only_negatives = answers([0, 0, 0, 0], two([0.1, 0.2, 0.3, 0.9]))
    assert per_class(only_negatives).iloc[1].dropna().to_dict() == {
        "specificity": 0.75,
        "images": 0,
    }
    assert np.isnan(Estimates(only_negatives).overall["auc"]).all()


@pytest.mark.parametrize(("right", "count"), [(718, 724), (45, 60), (30, 30)])
def test_independent_images_get_the_mid_p_interval(right, count):
    def below(p, level):
        return stats.binom.cdf(right - 1, count, p) + stats.binom.pmf(right, count, p) / 2 - level

    _, low, high = share(np.arange(count) < right, np.arange(count))
    assert 1 - low == pytest.approx(1 - brentq(below, 0, 1, 0.975), rel=0.06)
    assert 1 - high == pytest.approx(
        0 if right == count else 1 - brentq(below, 0, 1, 0.025), rel=0.1
    )


def test_copies_of_an_image_add_no_certainty():
    right = np.arange(50) < 50
    once, often = share(right, np.arange(50)), share(right.repeat(8), np.arange(50).repeat(8))
    assert often == pytest.approx(once, abs=1e-3)


@pytest.mark.parametrize(
    ("separation", "kinship", "lowest", "highest"),
    [(2, 0, 0.92, 0.985), (2, 0.9, 0.92, 0.985), (4.5, 0.5, 0.93, 1), (6, 0.5, 0.93, 1)],
)
def test_intervals_cover_about_95_percent(monkeypatch, separation, kinship, lowest, highest):
    """At the widest separation, most test sets have no error at all."""
    monkeypatch.setattr("cxrstack.evaluation.intervals.DRAWS", 600)
    random, hit = np.random.default_rng(0), stats.norm.cdf(separation / 2)
    truth = dict.fromkeys(["accuracy", "recall", "specificity", "precision", "f1"], hit)
    truth["auc"] = stats.norm.cdf(separation / np.sqrt(2))
    covered = []
    for _ in range(400):
        groups = np.arange(80).repeat(random.integers(1, 5, 80))
        labels = random.integers(2, size=80)[groups]
        shared, own = random.normal(size=80)[groups], random.normal(size=len(groups))
        logits = separation * (labels - 0.5) + kinship**0.5 * shared + (1 - kinship) ** 0.5 * own
        found = Estimates(answers(labels, two(expit(logits)), groups)).overall
        covered.append([found[name].low <= truth[name] <= found[name].high for name in truth])
    coverage = np.mean(covered, axis=0)
    assert (lowest <= coverage).all() and (coverage <= highest).all(), coverage  # noqa: PT018


@given(st.integers(0, 40), st.integers(0, 40))
def test_of_single_images_the_paired_test_is_mcnemars(better, worse):
    expected = stats.binomtest(better, better + worse).pvalue if better + worse else 1
    assert sign_flip_test(np.repeat([1, -1, 0], [better, worse, 5])) == pytest.approx(expected)


@given(st.lists(st.integers(-4, 4), min_size=2, max_size=9))
def test_of_groups_it_is_scipys_permutation_test(gains):
    expected = stats.permutation_test([gains], np.sum, permutation_type="samples").pvalue
    assert sign_flip_test(np.array(gains)) == pytest.approx(expected)


def test_one_patients_many_images_are_no_significant_gain():
    first, second = np.ones(100, bool), np.arange(100) >= 8
    assert str(Comparison.of(first, second, np.arange(100))).startswith("8 images better; sig")
    one_patient = Comparison.of(second, first, np.arange(100) // 8)
    assert str(one_patient).startswith("8 images worse; not significant")
    assert one_patient.accuracy.low < 0 < one_patient.accuracy.high


@pytest.mark.parametrize(("better", "worse"), [(5, 0), (6, 0), (12, 4), (14, 4), (0, 0)])
def test_the_differences_interval_agrees_with_the_test(better, worse):
    first, second = np.arange(700) >= worse, np.arange(700) < 700 - better
    found = Comparison.of(first, second, np.arange(700))
    assert (found.accuracy.low > 0) == (found.p < 0.05)


def test_a_class_that_is_never_named_widens_the_mean_precision():
    labels = np.repeat([0, 1, 2], [100, 100, 10])
    value, low, _ = Estimates(answers(labels, np.eye(3)[labels % 2])).overall["precision"]
    assert low < value == pytest.approx((100 / 110 + 1) / 3)


def test_precision_at_a_prevalence_is_bayess():
    labels = np.arange(200) // 100
    scores = two(np.r_[[0.9] * 5, [0.1] * 95, [0.1] * 10, [0.9] * 90])
    value, low, high = Estimates(answers(labels, scores)).precision_at(0.01, 1)
    assert low < value == pytest.approx(0.009 / (0.009 + 0.0495))
    assert value < high


@given(st.sampled_from(["sensitivity", "precision"]), st.floats(0.5, 1), st.integers(0, 99))
def test_a_threshold_keeps_its_promise_whatever_scale_the_folds_had(measure, wanted, seed):
    labels = np.arange(100) % 2
    logits = np.random.default_rng(seed).normal(3 * labels - 1.5)
    fitted, out_of_fold = two(expit(logits).clip(0.02, 0.98)), two(expit(3 * logits))
    score = metrics.recall_score if measure == "sensitivity" else metrics.precision_score
    threshold = threshold_for(measure, wanted, labels, out_of_fold, fitted)
    assert threshold is not None or measure == "precision"
    if threshold is not None:
        assert score(labels, decide(fitted, threshold)) >= wanted
        assert score(labels, decide(out_of_fold, threshold)) >= wanted


def test_subgroups_band_ages_and_hide_rare_values():
    ages = [f"{20 + n:03}Y" for n in range(57)] + ["412", "", "n/a"]
    rows = pd.DataFrame({"source": "", "carried:age": ages, "group": np.arange(60)})
    rows["carried:name"] = ["F", "f"] * 29 + ["Jane Roe"] * 2
    found = dict(subgroups(rows, answers(np.arange(60) % 2, two([0.9] * 60))))
    assert [line["level"] for line in found["name"]] == ["F", "(rarer values)"]
    assert [(line["level"], sum(line["images"])) for line in found["age"]] == [
        ("20 to under 40", 20),
        ("40 to under 60", 20),
        ("60 to under 80", 17),
        ("(not given)", 2),
        ("(rarer values)", 1),
    ]


def test_a_score_short_of_perfect_is_not_rounded_to_it():
    assert [number(0.99996), number(0.99996, "auc"), number(1)] == ["99.9%", "0.999", "100.0%"]
