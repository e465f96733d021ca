"""Run a trained network on images."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.special import softmax

from cxrstack.data.images.framing import frame
from cxrstack.networks.device import Precision
from cxrstack.networks.network import FEATURES
from cxrstack.networks.runtime import keras
from cxrstack.networks.tuned import for_inference
from cxrstack.parallel import chunks

BATCH = 8  # larger batches fall out of the processor's cache
Arrays = list[NDArray[Any]]


def run(model: keras.Model, inputs: Arrays, batch: int = BATCH) -> Arrays:
    """Every batch has one shape: so it is traced once, and no result depends on its neighbours."""
    results = []
    for part in chunks(len(inputs[0]), batch):
        rows = np.resize(part, batch)
        outputs = model.predict_on_batch(packed(model, [array[rows] for array in inputs]))
        results.append([output[: len(part)] for output in keras.tree.flatten(outputs)])
    return [np.concatenate(parts, dtype=np.float32) for parts in zip(*results, strict=True)]


def packed(model: keras.Model, inputs: Arrays) -> Any:
    return keras.tree.pack_sequence_as(model.input, inputs)


class Scorer:
    def __init__(self, checkpoint: Path, fit: Literal["stretch", "pad"], precision: Precision):
        network = keras.saving.load_model(checkpoint, compile=False, safe_mode=True)
        outputs = [network.output, network.get_layer(FEATURES).output]
        self.model = for_inference(keras.Model(network.input, outputs), precision)
        self.size, self.fit = network.input.shape[1], fit

    def __call__(self, images: Sequence[Image.Image]) -> Arrays:
        """Each image's class probabilities, and its pooled features."""
        pixels = np.stack([frame(image, self.size, self.fit) for image in images])
        logits, features = run(self.model, [pixels.astype(np.float32)])
        return [softmax(logits.astype(np.float64), axis=1), features]
