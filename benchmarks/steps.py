"""The papers' networks: cxrstack's training step beside plain float32 Keras.

    python benchmarks/steps.py [NETWORK...]

Speed does not depend on the values of the weights, so both sides start from random ones.
"""

import multiprocessing
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from common import REPO
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from cxrstack.training.settings import ModelSettings

PRESETS = {
    "inception_v3": "mozart",
    "xception": "mozart",
    "resnet50": "mozart",
    "densenet201": "snapshot-chowdhury",
}
APPLICATIONS = dict(
    zip(PRESETS, ["InceptionV3", "Xception", "ResNet50", "DenseNet201"], strict=True)
)
TIMED_SECONDS = 10


def preset(name: str) -> ModelSettings:
    with initialize_config_dir(str(REPO / "conf"), version_base="1.3"):
        config = compose("config", [f"experiment={PRESETS[name]}"])
    return ModelSettings.model_validate(OmegaConf.to_container(config.models[name]))


def in_new_process(work: Callable, name: str):
    """Keras's memory grows when one process builds several models."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, name).result()


def plain_keras(name: str) -> tuple[float, float]:
    """Images a second in training and in prediction, written as the papers' readers would."""
    from cxrstack.networks.runtime import keras
    from cxrstack.training.stepping import optimizer

    settings = preset(name)
    shape = settings.size, settings.size, 3
    base = getattr(keras.applications, APPLICATIONS[name])(False, None, None, shape, "avg")
    if name == "inception_v3":
        keras.Model(base.input, base.get_layer("mixed7").output).trainable = False
    x = base.output
    for layer in settings.head:
        x = keras.layers.Dense(layer.units, "relu")(x)
        x = keras.layers.BatchNormalization()(x) if layer.batch_norm else x
        x = keras.layers.Dropout(layer.dropout)(x)
    model = keras.Model(base.input, keras.layers.Dense(1, "sigmoid")(x))
    model.compile(optimizer(settings), "binary_crossentropy", jit_compile=False)
    pixels, labels = _batch(settings, channels=3)
    train = _speed(lambda: model.train_on_batch(pixels / 127.5 - 1, labels), len(labels))
    return train, _speed(lambda: model.predict_on_batch(pixels), len(labels))


def tuned(name: str) -> float:
    from cxrstack.networks.device import Device
    from cxrstack.networks.network import build_network, split_frozen
    from cxrstack.networks.runtime import keras
    from cxrstack.training.stepping import Stepper
    from cxrstack.training.views import Front

    with tempfile.TemporaryDirectory() as folder:
        file = str(Path(folder) / "random.weights.h5")
        getattr(keras.applications, APPLICATIONS[name])(False, None).save_weights(file)
        settings = preset(name)
        if settings.weights == "keras":
            settings = settings.model_copy(update={"weights": file})
        front, trained_part = split_frozen(build_network(settings, class_count=2))
    device = Device.choose(settings.precision, settings.batch_size)
    front, step = front and Front.on(device, front), Stepper(trained_part, settings, device)
    pixels, labels = _batch(settings, channels=1)

    def train() -> None:
        inputs = front.run(pixels) if front else [pixels]
        step(inputs, labels, np.ones(len(labels), np.float32), settings.learning_rate)

    return _speed(train, len(labels))


def _batch(settings: ModelSettings, channels: int) -> tuple[np.ndarray, np.ndarray]:
    shape = settings.batch_size, settings.size, settings.size, channels
    pixels = np.random.default_rng(0).uniform(0, 255, shape).astype(np.float32)
    return pixels, np.arange(settings.batch_size) % 2


def _speed(work: Callable[[], object], images: int) -> float:
    work()  # traces the graph
    started, batches = time.monotonic(), 0
    while time.monotonic() - started < TIMED_SECONDS:
        work()
        batches += 1
    return batches * images / (time.monotonic() - started)


if __name__ == "__main__":
    print("| network | plain Keras, images/s | cxrstack | ratio |\n| --- | --- | --- | --- |")
    for name in sys.argv[1:] or PRESETS:
        (plain, _), ours = in_new_process(plain_keras, name), in_new_process(tuned, name)
        print(f"| {name} | {plain:.1f} | {ours:.1f} | {ours / plain:.2f} |", flush=True)
