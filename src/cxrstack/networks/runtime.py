"""Import Keras quietly. Every module that runs a network takes `keras` from here."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

os.environ.setdefault("KERAS_BACKEND", "tensorflow")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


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


with _native_logs_hidden():
    import keras

    ON_TENSORFLOW = keras.backend.backend() == "tensorflow"
    if ON_TENSORFLOW:
        import tensorflow

        GPU_COUNT = len(tensorflow.config.list_physical_devices("GPU"))
    else:
        GPU_COUNT = 0

logging.getLogger("tensorflow").setLevel(logging.ERROR)

__all__ = ["GPU_COUNT", "ON_TENSORFLOW", "keras"]
