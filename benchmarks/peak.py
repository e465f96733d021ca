"""Each network's share of the processor's matrix peak, in training and in predicting.

    python benchmarks/peak.py [auto] [float32]

The peak is the best of several large matrix products, in the same process and arithmetic.
"""

import sys
import timeit

import numpy as np
from common import in_new_process
from steps import PRESETS, preset, random_network, speed, training_speed

NETWORKS = [("best", name) for name in ("mobilenet_v3", "mobilenet_v2", "resnet50")]
NETWORKS += [(experiment, name) for name, experiment in PRESETS.items()]
SIDE, SECONDS = 2048, 3


def operations(model) -> int:
    """Of one image's forward pass. Only kernels count, at two for each multiplication."""
    return sum(
        2 * np.prod(layer.output.shape[1:-1], dtype=int) * np.prod(weight.shape)
        for layer in (model.layers if model else [])
        for weight in layer.weights
        if weight.name.endswith("kernel")
    )


def row(experiment: str, name: str, precision: str) -> str:
    from cxrstack.networks.device import Device
    from cxrstack.networks.engine import Engine
    from cxrstack.networks.exporting import export_network
    from cxrstack.networks.network import split_frozen
    from cxrstack.networks.runtime import keras

    settings = preset(name, experiment).model_copy(update={"precision": precision})
    kind = Device.choose(precision, settings.batch_size).policy.removeprefix("mixed_")
    square = keras.random.normal((SIDE, SIDE), dtype=kind)
    peak = 2 * SIDE**3 / min(timeit.repeat(lambda: square @ square, number=1, repeat=8))

    network = random_network(settings)
    front, trained_part = split_frozen(network)
    engine = Engine(export_network(network), precision, ["logits"])
    pixels = np.zeros((16, settings.size, settings.size, 1), np.float32)
    speeds = [
        training_speed(network, settings, SECONDS),
        speed(lambda: engine(pixels), len(pixels), SECONDS),
    ]
    work = operations(front) + 3 * operations(trained_part), operations(network)
    cells = [f"{a:.1f} | {a * b / peak:.0%}" for a, b in zip(speeds, work, strict=True)]
    return f"| {name} of {experiment} | {kind} | {peak / 1e9:.0f} | {' | '.join(cells)} |"


if __name__ == "__main__":
    print("| network | arithmetic | peak, GFLOP/s | trained a second | share | predicted | share |")
    for precision in sys.argv[1:] or ["auto", "float32"]:
        for network in NETWORKS:
            print(in_new_process(row, *network, precision), flush=True)
