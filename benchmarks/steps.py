"""The papers' networks: cxrstack's training step beside plain float32 Keras.

    python benchmarks/steps.py [NETWORK...]

Speed does not depend on the values of the weights, so both sides start from random ones.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from common import REPO, in_new_process
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

from cxrstack.networks.settings import BACKBONES
from cxrstack.training.settings import ModelSettings

PRESETS = {
    "inception_v3": "mozart",
    "xception": "mozart",
    "resnet50": "mozart",
    "densenet201": "snapshot-chowdhury",
}
TIMED_SECONDS = 10


def preset(name: str, experiment: str | None = None) -> ModelSettings:
    with initialize_config_dir(str(REPO / "conf"), version_base="1.3"):
        config = compose("config", [f"experiment={experiment or PRESETS[name]}"])
    return ModelSettings.model_validate(OmegaConf.to_container(config.models[name]))


def plain_keras(name: str) -> tuple[float, float]:
    """Images a second in training and in prediction, written as the papers' readers would."""
    from cxrstack.networks.runtime import keras
    from cxrstack.training.optimizers import optimizer

    settings = preset(name)
    shape = settings.size, settings.size, 3
    base = getattr(keras.applications, BACKBONES[name].keras.name)(False, None, None, shape, "avg")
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
    train = speed(lambda: model.train_on_batch(pixels / 127.5 - 1, labels), len(labels))
    return train, speed(lambda: model.predict_on_batch(pixels), len(labels))


def random_network(settings: ModelSettings):
    """Keras's own weights need no download, when their values do not matter."""
    from cxrstack.networks.network import build_network
    from cxrstack.networks.runtime import keras

    with tempfile.TemporaryDirectory() as folder:
        if settings.weights == "keras":
            file = str(Path(folder) / "random.weights.h5")
            getattr(keras.applications, settings.layout.name)(False, None).save_weights(file)
            settings = settings.model_copy(update={"weights": file})
        return build_network(settings, class_count=2)


def training_speed(network, settings: ModelSettings, seconds: float = TIMED_SECONDS) -> float:
    """With the frozen front run for every step."""
    from cxrstack.networks.device import Device
    from cxrstack.networks.network import split_frozen
    from cxrstack.training.stepping import Stepper
    from cxrstack.training.views import Front

    front, trained_part = split_frozen(network)
    device = Device.choose(settings.precision, settings.batch_size)
    front = front and Front.on(device, front, settings.precision)
    step = Stepper(trained_part, settings, device)
    pixels, labels = _batch(settings, channels=1)

    def train() -> None:
        inputs = front.run(pixels) if front else [pixels]
        step(inputs, labels, np.ones(len(labels), np.float32), settings.learning_rate)

    return speed(train, len(labels), seconds)


def tuned(name: str) -> float:
    settings = preset(name)
    return training_speed(random_network(settings), settings)


def _batch(settings: ModelSettings, channels: int) -> tuple[np.ndarray, np.ndarray]:
    shape = settings.batch_size, settings.size, settings.size, channels
    pixels = np.random.default_rng(0).uniform(0, 255, shape).astype(np.float32)
    return pixels, np.arange(settings.batch_size) % 2


def speed(work: Callable[[], object], images: int, seconds: float = TIMED_SECONDS) -> float:
    work()  # traces the graph
    started, batches = time.monotonic(), 0
    while time.monotonic() - started < seconds:
        work()
        batches += 1
    return batches * images / (time.monotonic() - started)


if __name__ == "__main__":
    print("| network | plain Keras, images/s | cxrstack | ratio |\n| --- | --- | --- | --- |")
    for name in sys.argv[1:] or PRESETS:
        (plain, _), ours = in_new_process(plain_keras, name), in_new_process(tuned, name)
        print(f"| {name} | {plain:.1f} | {ours:.1f} | {ours / plain:.2f} |", flush=True)
