import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import table_of

from cxrstack.data.dataset import Dataset
from cxrstack.data.sources.settings import DataSettings
from cxrstack.data.splits.balancing import CONFLICT, LEAK, balance
from cxrstack.data.splits.splitting import SplitSettings
from cxrstack.errors import UserError

seeds = st.integers(0, 2**32)


def dealt(images, draw=None, **settings):
    return balance(images, DataSettings(path="set", draw=draw or {}), SplitSettings(**settings))


def counts(images):
    return pd.crosstab(images.label, images.split)


@given(st.integers(12, 80), st.integers(12, 80), seeds, st.sampled_from(["stable", "exact"]))
def test_groups_stay_whole_and_every_split_has_every_class(first, second, seed, method):
    images = table_of({"A": first, "B": second})
    images["group"] = images.label + (images.index // 2).astype(str)
    split = dealt(images, seed=seed, method=method)
    assert split.groupby("group").split.nunique().max() == 1
    assert (counts(split)[["train", "holdout", "test"]] >= [2, 2, 1]).all(axis=None)
    shuffled = dealt(images.sample(frac=1, random_state=0), seed=seed, method=method)
    pd.testing.assert_series_equal(shuffled.split.sort_index(), split.split)


@given(seeds)
def test_adding_images_moves_no_old_one(seed):
    few, many = (dealt(table_of({"A": n, "B": n}), seed=seed).set_index("path") for n in (150, 300))
    assert (few.split == many.split[few.index]).all()


@given(seeds)
def test_joining_groups_moves_none_into_test(seed):
    images = table_of({"A": 300, "B": 300})
    before = dealt(images, seed=seed)
    images.loc[:59, "group"] = [f"joined{at // 2}" for at in range(60)]
    after = dealt(images, seed=seed)
    assert not ((after.split == "test") & (before.split != "test")).any()
    assert (after.split != before.split).any()


def test_a_patients_new_image_follows_the_patient():
    images = table_of({"A": 400, "B": 400})
    images["patient"] = images["group"] = (images.index // 2).astype(str)
    assert (dealt(images[::2]).split == dealt(images).split[::2]).all()


def test_the_shares_and_the_seed():
    images = table_of({"A": 2000, "B": 2000})
    split = dealt(images, checkpoint=0.1).split
    wanted = {"train": 0.6, "checkpoint": 0.1, "holdout": 0.2, "test": 0.1}
    assert split.value_counts(normalize=True).to_dict() == pytest.approx(wanted, abs=0.02)
    assert (dealt(images, checkpoint=0.1, seed=1).split != split).mean() > 0.4


def test_balancing():
    images = table_of({"A": 400, "B": 100})
    whole, train_only = counts(dealt(images)), counts(dealt(images, balance="undersample"))
    assert train_only.train.tolist() == [whole.train["B"]] * 2
    assert train_only[["holdout", "test"]].equals(whole[["holdout", "test"]])
    first = counts(dealt(images, balance="undersample_first", method="exact"))
    assert first[["train", "holdout", "test"]].to_numpy().tolist() == [[70, 20, 10]] * 2
    assert counts(dealt(images, draw={"a": 30}))[""].tolist() == [370, 0]


@pytest.mark.parametrize(("weighted", "ratio"), [(True, 1), (False, 4)])
def test_class_weights(weighted, ratio):
    images = table_of({"A": 400, "B": 100}).assign(split="train")
    dataset = Dataset.from_split(images, ["A", "B"], weighted, synthetic=True)
    part = dataset.part("train")
    sums = np.bincount(part.label, dataset.weights(part))
    assert (sums[0] / sums[1], sums.sum()) == pytest.approx((ratio, 500), rel=1e-4)


def test_a_supplied_test_part_is_never_altered():
    images = table_of({"A": 50, "B": 50}).assign(split="train")
    images.loc[[0, 1, 50, 51], "split"] = "test"
    images.loc[[0, 2], "group"] = "one patient"
    images.loc[[1, 52], ["twins", "group"]] = "two labels, one in test"
    images.loc[[3, 53], ["twins", "group"]] = "two labels"
    split = dealt(images, balance="undersample_first")
    assert list(split.index[split.split == "test"]) == [0, 1, 50, 51]
    assert split.left_out[[2, 52, 3, 53]].tolist() == [LEAK, CONFLICT, CONFLICT, CONFLICT]


@pytest.mark.parametrize(("supplied", "stands"), [(20, True), (2, False)])
def test_a_supplied_validation_part_stands_unless_it_is_tiny(supplied, stands):
    images = table_of({"A": 100, "B": 100})
    images["split"] = np.where(images.index % 100 < supplied, "holdout", "train")
    split = dealt(images).split
    assert (split == "holdout").equals(images.split == "holdout") == stands
    assert (split == "test").any()


def test_patients_who_have_both_classes():
    images = table_of({"A": 102, "B": 100})
    images["patient"] = images["group"] = (images.index % 102).astype(str)
    assert counts(dealt(images)).loc["A", "test"] > 3
    with pytest.raises(UserError, match=r"data.patients=\[\]"):
        dealt(images.assign(patient="made up", group="one"))


def test_only_the_papers_split_parts_twins():
    images = table_of({"A": 100, "B": 100})
    images["twins"] = images["group"] = (images.index // 2).astype(str)
    for method, most in ("exact", 1), ("random", 2):
        assert dealt(images, method=method).groupby("group").split.nunique().max() == most


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"A": 50}, "only one class, 'A'"),
        ({"A": 50, "B": 4}, "'B' is too small to split: it has 4"),
    ],
)
def test_too_little_data(sizes, message):
    with pytest.raises(UserError, match=message):
        dealt(table_of(sizes))


@given(st.integers(2, 6), st.integers(0, 50))
def test_folds_test_each_drawn_image_once_and_keep_groups_whole(folds, seed):
    images = table_of({"A": 60, "B": 30})
    images["group"] = images.group.groupby(images.index // 2).transform("first")
    data, tested = DataSettings(path="set", draw={"A": 50}), []
    for fold in range(1, folds + 1):
        split = balance(images, data, SplitSettings(seed=seed, test_fold=(fold, folds)))
        used = split[split.left_out == ""]
        assert used.groupby("group").split.nunique().max() == 1
        assert set(used.label[used.split == "test"]) == {"A", "B"}
        tested += used.path[used.split == "test"].tolist()
    assert len(tested) == len(set(tested)) == 80


def test_a_left_out_source_takes_its_twins_out_of_training():
    images = table_of({"A": 30, "B": 30}).assign(source=["East"] * 10 + ["West"] * 50)
    images.loc[10, "group"] = images.group[0]
    split = balance(images, DataSettings(path="set"), SplitSettings(test_source="east"))
    assert split.index[split.split == "test"].tolist() == list(range(10))
    assert split.index[split.left_out != ""].tolist() == [10]
