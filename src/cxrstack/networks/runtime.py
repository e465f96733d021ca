"""Import Keras quietly. Every module that runs a network takes `keras` from here."""

import logging
import os
import platform
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cxrstack.errors import UserError, explained

os.environ.setdefault("KERAS_BACKEND", "tensorflow")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # jobs of a sweep may share a GPU
if platform.machine() == "x86_64":  # TensorFlow itself leaves it off without VNNI or bfloat16
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


@contextmanager
def _native_logs_hidden() -> Iterator[None]:
    """TensorFlow's C++ writes to descriptor 2 before it reads its log level."""
    original = os.dup(2)
    with tempfile.TemporaryFile() as sink:
        os.dup2(sink.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original, 2)
            os.close(original)


def _gpus() -> dict[str, dict[str, Any]]:
    """What TensorFlow knows of each GPU, by the name that places work on it."""
    from tensorflow import config

    if (wish := os.environ.get("CXRSTACK_DEVICE", "auto").lower()) not in ("auto", "cpu"):
        raise UserError(f"CXRSTACK_DEVICE is {wish!r}: set it to cpu or auto.")
    if wish == "cpu":
        config.set_visible_devices([], "GPU")
    gpus = config.get_visible_devices("GPU")
    return {
        f"/GPU:{at}": config.experimental.get_device_details(gpu) for at, gpu in enumerate(gpus)
    }


with explained(), _native_logs_hidden():
    import keras

    ON_TENSORFLOW = keras.backend.backend() == "tensorflow"
    GPUS = _gpus() if ON_TENSORFLOW else {}

logging.getLogger("tensorflow").setLevel(logging.ERROR)

__all__ = ["GPUS", "ON_TENSORFLOW", "keras"]
