"""Each network's share of the processor's matrix peak, in training and in predicting.

    python benchmarks/peak.py [auto] [float32]

The peak is the best of many large matrix products in that arithmetic, a few before each network.
"""

import sys
import timeit

import numpy as np
from common import in_new_process
from steps import PRESETS, preset, random_network, speed, training_speed

NETWORKS = [("best", name) for name in ("mobilenet_v3", "mobilenet_v2", "resnet50")]
NETWORKS += [(experiment, name) for name, experiment in PRESETS.items()]
SIDE, SECONDS = 2048, 3


def row(experiment: str, name: str, precision: str) -> tuple[float, list[tuple[float, int]]]:
    """The peak, and for training and predicting the images a second and the work of one."""
    from cxrstack.networks.device import Device
    from cxrstack.networks.engine import Engine
    from cxrstack.networks.exporting import export_network
    from cxrstack.networks.network import split_frozen
    from cxrstack.networks.runtime import keras
    from cxrstack.training.estimate import PASSES_PER_STEP, operations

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
    work = operations(front) + PASSES_PER_STEP * operations(trained_part), operations(network)
    return peak, list(zip(speeds, work, strict=True))


if __name__ == "__main__":
    for precision in sys.argv[1:] or ["auto", "float32"]:
        rows = {network: in_new_process(row, *network, precision) for network in NETWORKS}
        peak = max(own for own, _ in rows.values())
        print(f"precision={precision}, with a peak of {peak / 1e9:.0f} GFLOP/s")
        print("| network | trained a second | share | predicted a second | share |")
        for (experiment, name), (_, runs) in rows.items():
            cells = [f"{images:.1f} | {images * work / peak:.0%}" for images, work in runs]
            print(f"| {name} of {experiment} | {' | '.join(cells)} |", flush=True)
