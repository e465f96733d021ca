"""Where a network is trained: on the GPUs that TensorFlow sees, or else on the CPU."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from cxrstack.errors import UserError
from cxrstack.networks.fast_copy import for_training
from cxrstack.networks.network import FEATURES
from cxrstack.networks.precision import Precision, bfloat16_on_cpu
from cxrstack.networks.runtime import GPUS, keras

FIRST_WITH_BFLOAT16 = (8, 0)  # NVIDIA's compute capability, from Ampere on
SMALLEST_SHARE = 2  # images of a batch on one GPU, or batch norm has nothing to normalise
LARGEST_ERRORS = {"features": 0.02, "gradients": 0.2}  # NVIDIA's float32 keeps ten bits


@dataclass(frozen=True)
class Device:
    gpus: tuple[str, ...] = ()
    bfloat16: bool = False
    name: str = "CPU"

    @classmethod
    def choose(cls, precision: Precision, batch_size: int) -> Self:
        """As many GPUs as share a batch evenly."""
        if not GPUS:
            return cls(bfloat16=bfloat16_on_cpu(precision))
        most = min(len(GPUS), batch_size // SMALLEST_SHARE)
        count = max(count for count in range(1, most + 1) if batch_size % count == 0)
        gpus = tuple(GPUS)[:count]
        oldest = min(GPUS[gpu].get("compute_capability", (0, 0)) for gpu in gpus)
        name = f"{count} × {GPUS[gpus[0]].get('device_name', 'GPU')}"
        return cls(gpus, precision == "auto" and oldest >= FIRST_WITH_BFLOAT16, name)

    @property
    def policy(self) -> str:
        return "mixed_bfloat16" if self.bfloat16 else "float32"

    def __str__(self) -> str:
        return f"{self.name} in {self.policy.removeprefix('mixed_')}"

    def check(self, network: keras.Model, pixels: NDArray[np.float32]) -> None:
        """tensorflow-metal is known to give wrong numbers in graph mode, without a word."""
        body = keras.Model(network.input, network.get_layer(FEATURES).output)
        expected, found = (_outcome(body, pixels, place) for place in ("/CPU:0", self.gpus[0]))
        for part, limit in LARGEST_ERRORS.items():
            error = np.linalg.norm(found[part] - expected[part])
            if not error <= limit * np.linalg.norm(expected[part]):
                raise UserError(
                    f"The GPU ({self.name}) and the CPU compute different {part} for one batch: "
                    "set CXRSTACK_DEVICE=cpu, or update the GPU's driver or plug-in."
                )


def _outcome(body: keras.Model, pixels: NDArray[np.float32], place: str) -> dict[str, Any]:
    import tensorflow as tf

    with tf.device(place):
        copy = for_training(body, "float32")

        @tf.function(autograph=False)
        def step(pixels: tf.Tensor) -> tuple[tf.Tensor, list[tf.Tensor]]:
            with tf.GradientTape() as tape:
                features = copy(pixels, training=True)
                loss = tf.reduce_sum(features[0] ** 2)
            return features, tape.gradient(loss, copy.trainable_weights)

        features, gradients = step(pixels)
    return {
        "features": features.numpy(),
        "gradients": np.concatenate([[], *map(np.ravel, gradients)]),
    }
