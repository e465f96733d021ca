"""Each preset against its paper."""

import math

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import Workspace, composed, table_of

from cxrstack.data.images.framing import frame
from cxrstack.data.phantom import PhantomSettings, write_phantom
from cxrstack.data.splits.balancing import balance
from cxrstack.files import read_json
from cxrstack.networks.network import FEATURES, build_network, split_frozen
from cxrstack.networks.runtime import keras
from cxrstack.networks.settings import BACKBONES
from cxrstack.stacking.learner import Examples
from cxrstack.training.optimizers import optimizer
from cxrstack.training.schedules import Progress

MOZART = composed("experiment=mozart")


@pytest.fixture(scope="module")
def keras_files(tmp_path_factory):
    """Keras's own layouts with random weights, which is all that these tests need."""
    files = {name: tmp_path_factory.mktemp(name) / "random.weights.h5" for name in MOZART.models}
    for name, file in files.items():
        getattr(keras.applications, BACKBONES[name].keras.name)(False, None).save_weights(file)
    return files


def head_of(network):
    layers = network.layers[network.layers.index(network.get_layer(FEATURES)) + 1 :]
    return [getattr(layer, "units", None) or getattr(layer, "rate", "norm") for layer in layers]


def counts(config, images):
    split = balance(images, config.data, config.split)
    return pd.crosstab(split.label, split.split)[["train", "holdout", "test"]]


@pytest.mark.parametrize(
    ("name", "parameters", "white"),
    [
        ("inception_v3", 21_802_784, 1),
        ("xception", 20_861_480, 1),
        ("resnet50", 23_587_712, 151.061),
    ],
)
def test_mozarts_networks(keras_files, name, parameters, white):
    settings = MOZART.models[name]
    assert settings.weights == "keras"
    network = build_network(settings.model_copy(update={"weights": str(keras_files[name])}), 2)
    assert network.input.shape == (None, 299, 299, 1)
    assert (
        keras.Model(network.input, network.get_layer(FEATURES).output).count_params() == parameters
    )
    assert head_of(network) == [1024, "norm", 0.4, 1]
    scaling = next(layer for layer in network.layers if isinstance(layer, keras.layers.Rescaling))
    assert scaling(np.full((1, 1, 1, 3), 255.0)).numpy()[0, 0, 0, 0] == pytest.approx(white)
    front, _ = split_frozen(network)
    assert (front.layers[-1].name if front else None) == (
        "mixed7" if name == "inception_v3" else None
    )

    adam = optimizer(settings)
    assert (type(adam).__name__, adam.beta_1, adam.beta_2, adam.epsilon) == (
        "Adam",
        0.9,
        0.999,
        1e-8,
    )
    assert (settings.epochs, settings.batch_size, settings.keep) == (20, 32, "best")
    assert (settings.views, settings.revisit) == (None, 1)
    assert dict(settings.augmentation) == {
        "shear": 0.1,
        "zoom": 0.1,
        "rotation": 10,
        "flip": True,
        "acquisition_noise": False,
    }
    flat = (Progress(epoch, 20, validation_losses=[1] * epoch) for epoch in range(20))
    rates = [settings.schedule.rate(settings.learning_rate, at) for at in flat]
    assert rates == pytest.approx([1e-4] * 6 + [2e-5] * 5 + [5e-6] * 9)


def test_mozarts_split_and_meta_learners():
    split = counts(MOZART, table_of({"COVID": 3616, "Normal": 10_192}))
    assert split.to_numpy().tolist() == [[2531, 723, 362]] * 2
    holdout = Examples(
        np.full((1446, 3, 2), 0.5), np.arange(1446) % 2, np.arange(1446), np.ones(1446)
    )
    for name, rate, epochs in ("mozart1", 1e-5, 600), ("mozart2", 1e-4, 300):
        learner = MOZART.meta[name]
        assert (learner.learning_rate, learner.epochs, learner.dropout) == (rate, epochs, 0.1)
        assert [len(part.labels) for part in learner.cut(holdout, np.random.default_rng(0))] == [
            1157,
            289,
        ]
        weights = learner.model_copy(update={"epochs": 1}).fit(holdout, 0).state["weights"]
        assert len(weights) == (3 + 1) * 64 + (64 + 1) * 32 + 32 + 1


def test_the_snapshot_network():
    settings = composed("experiment=snapshot-chowdhury").models["densenet201"]
    assert settings == composed("experiment=snapshot-covidx").models["densenet201"]
    network = build_network(settings, 3)
    assert (network.input.shape, head_of(network)) == ((None, 224, 224, 1), [256, 0.5, 256, 3])
    assert (
        keras.Model(network.input, network.get_layer(FEATURES).output).count_params() == 18_321_984
    )
    assert split_frozen(network)[0] is None
    assert not any(dict(settings.augmentation).values())
    padded = frame(Image.new("L", (100, 50), 255), settings.size, settings.fit)[:, 0, 0]
    assert padded.tolist() == [0] * 56 + [255] * 112 + [0] * 56

    sgd = optimizer(settings)
    assert (type(sgd).__name__, sgd.momentum, settings.batch_size) == ("SGD", 0.9, 32)
    rates = [
        settings.schedule.rate(settings.learning_rate, Progress(t - 1, 50, 0.5))
        for t in range(1, 51)
    ]
    assert rates == pytest.approx(
        [1e-3 / 2 * (math.cos(math.pi * ((t - 1) % 10) / 10) + 1) for t in range(1, 51)]
    )
    assert settings.snapshot_epochs == [10, 20, 30, 40, 50]


def test_chowdhurys_split_and_forest():
    config = composed("experiment=snapshot-chowdhury", "data=chowdhury")
    split = counts(config, table_of({"COVID": 3616, "Normal": 10_192, "Viral Pneumonia": 1345}))
    np.testing.assert_allclose(split, [[136, 58, 25], [833, 361, 147], [838, 358, 149]], atol=3)
    forest = config.meta["forest"]
    assert (forest.trees, forest.max_depth, forest.min_split) == (750, None, 2)


def test_covidxs_split_and_forest():
    config = composed("experiment=snapshot-covidx")
    published = {
        "COVID": [375, 93, 100],
        "normal": [6373, 1593, 885],
        "pneumonia": [4367, 1091, 594],
    }
    images = table_of({label: sum(parts) for label, parts in published.items()})
    tested = images.groupby("label").cumcount() < images.label.map(
        lambda label: published[label][2]
    )
    split = counts(config, images.assign(split=np.where(tested, "test", "train")))
    np.testing.assert_allclose(split, list(published.values()), atol=1)
    forest = config.meta["forest"]
    assert (forest.trees, forest.max_depth, forest.min_split, forest.min_leaf) == (900, 4, 5, 1)


def tiny(model, **settings):
    return [f"models.{model}.{key}={value}" for key, value in {"batch_size": 8, **settings}.items()]


def test_a_tiny_mozart_run_with_the_papers_split(tmp_path, keras_files):
    overrides = ["phantom={patients_per_class:20,size:96,twins:0.9}", "split.method=random"]
    for name, file in keras_files.items():
        overrides += tiny(name, weights=file, size=75, epochs=2, trained_blocks=1)
    overrides += tiny("inception_v3", frozen_blocks=1)
    Workspace.create(tmp_path).run("cxrstack", "run", "experiment=mozart", *overrides)
    board = pd.read_csv(tmp_path / "artifacts/leaderboard.csv")
    assert list(board.model) == ["inception_v3", "resnet50", "xception", "mozart1", "mozart2"]
    epochs = pd.read_csv(tmp_path / "artifacts/curves.csv").model.value_counts()
    assert epochs[board.model].tolist() == [2, 2, 2, 600, 300]
    for name in board.model:
        assert (tmp_path / f"artifacts/plots/curves-{name}.png").exists()
    split = pd.read_csv(tmp_path / "artifacts/split.csv")
    leaked = split.group[split.split == "test"].isin(split.group[split.split != "test"]).sum()
    assert read_json(tmp_path / "metrics.json")["data"]["leaked_test_images"] == leaked > 0


def test_tiny_snapshot_runs_with_a_published_test_list(tmp_path):
    write_phantom(
        images := tmp_path / "covidx",
        PhantomSettings(classes=3, patients_per_class=12, size=64, twins=0),
    )
    files = sorted(images.rglob("*.png"), key=lambda file: file.parent.name)
    rows = [f"{file.parent.name} {file.relative_to(images)} {file.parts[-3]}\n" for file in files]
    (images / "test_COVIDx.txt").write_text("".join(rows[:6]))
    (images / "train_COVIDx.txt").write_text("".join(rows[6:]))
    workspace = Workspace.create(repo := tmp_path / "repo")
    overrides = [f"data.path={images}", *tiny("densenet201", size=32, epochs=10, trained_blocks=1)]
    overrides += ["meta.forest.trees=20", "split={holdout:0.2,test:0.1}"]  # so they share a network
    for preset in "snapshot-covidx", "snapshot-chowdhury":
        workspace.run("cxrstack", "run", f"experiment={preset}", *overrides)
        predictions = pd.read_csv(repo / "artifacts/predictions.csv")
        assert set(predictions.path) == set(map(str, files[:6]))
        snapshots = predictions.filter(like="densenet201.snapshot")
        assert snapshots.T.drop_duplicates().shape == (15, 6)
        assert len(pd.read_csv(repo / "artifacts/per_class.csv")) == 6 * 3
        assert "densenet201.snapshot5" in (repo / "artifacts/local/gallery.html").read_text()
    assert pd.read_csv(repo / "artifacts/curves.csv").learning_rate.tolist() == pytest.approx(
        [1e-3, 5e-4] * 5
    )
