"""The examples in docs/architecture.md work as they are printed."""

import re

import numpy as np
from support import REPO

from cxrstack.networks.engine import Engine
from cxrstack.networks.exporting import export_network
from cxrstack.networks.network import FEATURES, build_network, split_frozen
from cxrstack.networks.runtime import keras
from cxrstack.networks.settings import BACKBONES, NetworkSettings
from cxrstack.plugins import collect

ADDING = (REPO / "docs/architecture.md").read_text().partition("## Add a backbone")[2]
EXAMPLES = re.findall(r"```python\n(.*?)```", ADDING, re.S)


def as_a_file(example, package, table, tmp_path, monkeypatch):
    (tmp_path / "example.py").write_text(example)
    monkeypatch.setattr(f"{package}.__path__", [str(tmp_path)])
    return collect(package, table)


def test_the_examples_overwrite_nothing():
    files = re.findall(r"`((?:src|conf)/\S+\.(?:py|yaml))`[:.]\s", ADDING)
    assert len(files) == 3
    assert not any((REPO / file).exists() for file in files)


def test_a_new_backbone(tmp_path, monkeypatch):
    added = as_a_file(
        EXAMPLES[0], "cxrstack.networks.backbones", "BACKBONES", tmp_path, monkeypatch
    )
    monkeypatch.setitem(BACKBONES, "mobilenet_v1", added["mobilenet_v1"])
    original = keras.applications.MobileNet((224, 224, 3), include_top=False, weights=None)
    original.save_weights(file := tmp_path / "own.weights.h5")
    settings = NetworkSettings(
        backbone="mobilenet_v1", weights=str(file), frozen_blocks=5, trained_blocks=4
    )
    network = build_network(settings, 2)
    assert network.get_layer(FEATURES).output.shape == (None, 512)
    assert split_frozen(network)[0].layers[-1].name == "conv_pw_5_relu"
    pixels = np.random.default_rng(0).uniform(0, 255, (1, 224, 224, 1))
    features = keras.Model(network.input, network.get_layer(FEATURES).output)(pixels)
    exported = Engine(export_network(network), "float32")(pixels)[1]
    np.testing.assert_allclose(exported, features, atol=1e-4 * np.max(features))


def test_a_new_meta_learner(tmp_path, monkeypatch):
    added = as_a_file(EXAMPLES[1], "cxrstack.stacking.learners", "LEARNERS", tmp_path, monkeypatch)
    scores = np.array([[[0.9, 0.1], [0.3, 0.7], [0.2, 0.8]]])
    np.testing.assert_allclose(added["median"](learner="median").predict({}, scores), [[0.3, 0.7]])
