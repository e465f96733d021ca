import os
import re
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn import metrics
from support import chest, table_of

from cxrstack.cache import WorkCache
from cxrstack.data.dataset import Dataset
from cxrstack.errors import UserError
from cxrstack.networks.network import build_network
from cxrstack.networks.runtime import keras
from cxrstack.networks.scoring import Scorer
from cxrstack.terminal import progress
from cxrstack.training.augmentation import Augmentation
from cxrstack.training.estimate import Estimate, Work, operations
from cxrstack.training.history import figures
from cxrstack.training.optimizers import KERNEL_RATE, Muon, evened
from cxrstack.training.sampling import Sampler, steps_per_epoch
from cxrstack.training.schedules import Plateau, Progress
from cxrstack.training.settings import ModelSettings
from cxrstack.training.trainer import Trainer, kept_epochs

TABLE = table_of({"Normal": 30, "Effusion": 30})
TABLE["split"] = np.where(TABLE.index % 3, "train", "holdout")
IMAGES = {row.image: chest(row.Index, 64, row.label) for row in TABLE.itertuples()}
DATASET = Dataset.from_split(TABLE, ["Normal", "Effusion"], weighted=True, synthetic=True)
TINY = {
    "backbone": "resnet18", "size": 48, "frozen_blocks": 2, "trained_blocks": 1, "batch_size": 8,
    "head": [{"batch_norm": True, "dropout": 0.2}], "epochs": 4, "views": 2, "keep": "best",
    "augmentation": {"acquisition_noise": True}, "learning_rate": 3e-3, "optimizer": "muon",
}  # fmt: skip


def trainer(cache, dataset=DATASET, seed=0, load=IMAGES.get, **settings):
    return Trainer("net", ModelSettings(**TINY | settings), dataset, load, seed, cache)


def outcome(trainer, folder, report=lambda history: None):
    history = trainer.fit(folder, report)
    return history, [array.tobytes() for array in trainer.network.get_weights()]


def stop_after_two(history):
    if len(history) == 2:
        raise KeyboardInterrupt


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    first = trainer(WorkCache(folder))
    result = outcome(first, folder)
    first.cache.discard_resume_point(first.key)
    return folder, result


def test_it_learns_and_the_checkpoint_is_the_best_epoch(unbroken):
    folder, (history, _) = unbroken
    holdout = DATASET.part("holdout")
    scores, _ = Scorer((folder / "net.onnx").read_bytes(), "stretch", "auto")(
        [IMAGES[key] for key in holdout.image]
    )
    assert metrics.roc_auc_score(holdout.label, scores[:, 1]) > 0.8
    lowest = min(row["validation_loss"] for row in history)
    assert metrics.log_loss(holdout.label, scores) == pytest.approx(lowest, rel=0.1)


def test_a_resumed_run_ends_as_an_unbroken_one_and_a_changed_one_starts_anew(unbroken, tmp_path):
    folder, expected = unbroken
    cache = WorkCache(folder)
    with pytest.raises(KeyboardInterrupt):  # with no images to load: every view was kept
        outcome(trainer(cache, load=None), tmp_path, stop_after_two)
    fewer = Dataset(DATASET.rows[1:], DATASET.classes, True, True)
    for change in {"seed": 1}, {"learning_rate": 1e-4}, {"dataset": fewer}:
        assert trainer(cache, **change).resume.restore() == []
    lengths = []
    assert outcome(trainer(cache), tmp_path, lambda rows: lengths.append(len(rows))) == expected
    assert lengths[0] == 3


@pytest.mark.parametrize(
    "recipe",
    [
        {"optimizer": "sgd", "schedule": {"name": "restarts", "cycles": 2}, "keep": "snapshots"},
        {"optimizer": "adam", "schedule": {"name": "plateau", "patience": 1}, "views": None},
    ],
    ids=["snapshots", "plateau"],
)
def test_the_papers_recipes_resume_too(tmp_path, recipe):
    def graphs(name, report=lambda history: None):
        history = trainer(WorkCache(tmp_path / name), **recipe).fit(tmp_path / name, report)
        files = sorted((tmp_path / name).glob("*.onnx"))
        return history, [Scorer(f.read_bytes(), "stretch", "auto")(some)[0].tolist() for f in files]

    some = list(IMAGES.values())[:4]
    with pytest.raises(KeyboardInterrupt):
        graphs("broken", stop_after_two)
    history, scores = graphs("broken")
    assert (history, scores) == graphs("unbroken") == graphs("broken")  # with no epoch left
    assert len(scores) == recipe["schedule"].get("cycles", 1)


def test_a_long_run_says_how_long_and_trains_the_same(unbroken, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("cxrstack.training.estimate.LONG_RUN_SECONDS", 0)
    long = trainer(WorkCache(tmp_path))
    history = long.fit(tmp_path, lambda history: None, {"next": ModelSettings(**TINY)})
    assert history == unbroken[1][0]
    assert re.search(
        r"net will take about \d+ s. Add roughly \d+ s for next", capsys.readouterr().err
    )


def test_the_estimate_counts_what_is_left_and_the_other_networks_work():
    whole = ModelSettings(backbone="resnet18", size=224)
    assert operations(build_network(whole, 1000)) == pytest.approx(2 * 1.814e9, rel=1e-3)
    own = ModelSettings(**TINY)
    assert (
        Work.of(ModelSettings(**TINY | {"views": None}), DATASET).step > Work.of(own, DATASET).step
    )
    # An epoch is 5 steps, and 20 validation images that cost 20 / (3 × 8) of one.
    others = {"a": own, "b": ModelSettings(**TINY | {"epochs": 8})}
    message = Estimate("net", own, others, DATASET).message(seconds_per_step=72, epochs_done=1)
    assert "about 21 min. Add roughly 84 min for a, b," in message


def test_a_slow_first_step_does_not_count_towards_the_time_left(monkeypatch, capsys):
    clock = SimpleNamespace(monotonic=iter([500, 540]).__next__)
    monkeypatch.setattr("cxrstack.terminal.time", clock)
    assert list(progress(range(2), "net", total=4)) == [0, 1]
    assert capsys.readouterr().err == "net: 50%, 80 s left\n"


def test_a_full_cache_costs_only_time(unbroken, tmp_path):
    assert outcome(trainer(WorkCache(tmp_path, cap_bytes=1000)), tmp_path) == unbroken[1]
    assert not (tmp_path / "activations").exists()


def test_another_rate_or_seed_runs_no_frozen_front(tmp_path, monkeypatch):
    monkeypatch.setattr("cxrstack.training.sampling.FEWEST_REVISITED", 8)
    cache, settings = WorkCache(tmp_path), {"views": 6, "epochs": 12, "revisit": 0.2}
    outcome(trainer(cache, **settings), tmp_path)
    kept = len(list((tmp_path / "activations").iterdir()))
    assert 3 * 40 + 20 < kept < 6 * 40  # the hard images have more than the fewest
    outcome(trainer(cache, seed=1, load=None, learning_rate=1e-4, **settings), tmp_path)
    assert len(list((tmp_path / "activations").iterdir())) == kept


def test_without_augmentation_an_image_has_one_view(tmp_path):
    outcome(trainer(WorkCache(tmp_path), augmentation={}, views=6, epochs=6), tmp_path)
    assert len(list((tmp_path / "activations").iterdir())) == len(TABLE)


def test_a_network_with_no_trained_block_is_a_probe(tmp_path):
    history, _ = outcome(trainer(WorkCache(tmp_path), trained_blocks=0, epochs=8), tmp_path)
    assert history[-1]["train_loss"] < history[0]["train_loss"]


def test_divergence_is_an_error(tmp_path):
    with pytest.raises(UserError, match=r"diverged.*learning_rate"):
        outcome(trainer(WorkCache(tmp_path), optimizer="sgd", learning_rate=1e30), tmp_path)


def test_the_cache_evicts_the_least_recently_used(tmp_path):
    cache = WorkCache(tmp_path, cap_bytes=2000)
    for number in range(60):
        cache.put("activations", str(number), bytes(100))
        os.utime(cache.path("activations", str(number)), (number, number))
        assert cache.get("activations", "0")
        assert len(list((tmp_path / "activations").iterdir())) <= 20
    assert [bool(cache.get("activations", key)) for key in ("1", "59")] == [False, True]


@given(st.lists(st.sampled_from([0.1, 0.09995, 0.2, 0.3, 0.5]), min_size=20, max_size=20))
def test_the_plateau_rule_is_keras_own(losses):
    model = keras.Sequential()
    model.compile(keras.optimizers.Adam(1e-4))
    rule = keras.callbacks.ReduceLROnPlateau(factor=0.2, patience=5, min_lr=5e-6)
    rule.set_model(model)
    for epoch, loss in enumerate(losses):
        ours = Plateau(floor=5e-6).rate(1e-4, Progress(epoch, 20, validation_losses=losses[:epoch]))
        assert ours == pytest.approx(float(model.optimizer.learning_rate))
        rule.on_epoch_end(epoch, {"val_loss": loss})


@given(st.integers(2, 40), st.integers(2, 40), st.integers(0, 1000))
def test_evening_keeps_a_gradients_directions_and_levels_them(rows, columns, seed):
    random, rank = np.random.default_rng(seed), min(rows, columns)
    left, right = (np.linalg.qr(random.normal(size=(side, rank)))[0] for side in (rows, columns))
    gradient = (left * np.geomspace(1, 0.1, rank) @ right.T).astype(np.float32)
    core = left.T @ evened(keras.ops.convert_to_tensor(gradient)).numpy() @ right
    np.testing.assert_allclose(core, np.diag(core.diagonal()), atol=1e-3)
    assert 0.65 < core.diagonal().min() <= core.diagonal().max() < 1.25


def test_muon_moves_a_kernel_by_a_share_of_its_size_and_leaves_the_rest_to_adam():
    random = np.random.default_rng(0)
    starts = [random.normal(size=shape) for shape in [(1, 1, 8, 24), (3, 3, 8, 1), (8,)]]
    gradients = [
        keras.ops.convert_to_tensor(random.normal(size=s.shape), "float32") for s in starts
    ]
    ours, adams = ([keras.Variable(start, dtype="float32") for start in starts] for _ in range(2))
    Muon(1e-3).apply(gradients, ours)
    keras.optimizers.Adam(1e-3).apply(gradients, adams)
    moved = np.linalg.norm(ours[0].numpy() - starts[0]) / np.linalg.norm(starts[0])
    assert moved == pytest.approx(KERNEL_RATE * 1e-3, rel=0.3)
    for found, expected in zip(ours[1:], adams[1:], strict=True):
        np.testing.assert_array_equal(found.numpy(), expected.numpy())


def test_which_epochs_are_kept():
    history = [{"validation_loss": loss} for loss in (3, 1, 2, 1)]
    assert kept_epochs(ModelSettings(**TINY), history) == [2]
    assert kept_epochs(ModelSettings(**TINY | {"keep": "last"}), history) == [4]


def test_the_first_epoch_sees_all_images_and_later_ones_the_hard_ones():
    steps = steps_per_epoch(10_000, ModelSettings(**TINY | {"revisit": 0.2}))
    assert steps == [1250, 250, 250, 250]
    sampler = Sampler.start(10_000, seed=0)
    rows = sampler.draw(0, steps[0], 8).ravel()
    assert sorted(rows) == list(range(10_000))
    sampler.record(rows, np.where(rows < 300, 2.0, 1e-4))
    assert np.isin(range(300), sampler.draw(1, steps[1], 8)).mean() > 0.9


@pytest.mark.parametrize("count", [1, 2, 3, 20])
def test_an_image_takes_all_its_views_in_turn(count):
    sampler, seen = Sampler.start(5, seed=0), []
    for _ in range(60):
        seen.append(sampler.views(count))
        sampler.record(np.arange(5), np.zeros(5))
    assert all(set(views) == set(range(count)) for views in np.transpose(seen))


@given(st.integers(2, 4), st.integers(0, 1000))
def test_epoch_figures_agree_with_scikit_learn(classes, seed):
    logits, labels = np.random.default_rng(seed).normal(size=(40, classes)), np.arange(40) % classes
    options = {"average": "binary" if classes == 2 else "macro", "zero_division": 0}
    precision, recall, *_ = metrics.precision_recall_fscore_support(
        labels, logits.argmax(1), **options
    )
    loss = metrics.log_loss(labels, np.exp(logits) / np.exp(logits).sum(1, keepdims=True))
    accuracy = metrics.accuracy_score(labels, logits.argmax(1))
    assert list(figures("x", logits, labels, np.ones(40)).values()) == pytest.approx(
        [loss, accuracy, precision, recall]
    )


def test_rotation_is_in_degrees():
    line = np.zeros((101, 101), np.uint8)
    line[49:52] = 255
    angles = []
    for seed in range(100):
        turned = Augmentation(rotation=10).apply(Image.fromarray(line), np.random.default_rng(seed))
        rows, columns = np.nonzero(np.asarray(turned) > 127)
        angles.append(np.degrees(np.arctan(np.polyfit(columns, rows, 1)[0])))
    assert (min(angles), max(angles)) == pytest.approx((-10, 10), abs=1)
