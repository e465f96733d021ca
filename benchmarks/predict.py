"""A trained model's speed through each interface, beside Keras and ONNX Runtime.

    python benchmarks/predict.py REPO IMAGES

REPO has a finished run, and IMAGES is a folder with 10,000 images or more.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
from common import CXRSTACK, in_new_process, measure

from cxrstack.data.images.framing import frame
from cxrstack.data.images.reading import read_radiograph
from cxrstack.inference.printing import files_at
from cxrstack.parallel import prefetch

REPO, IMAGES = (Path(argument).resolve() for argument in sys.argv[1:3])
FILES = files_at([IMAGES])
TIMED = FILES[:500]


@cache
def decoded() -> tuple[list, float]:
    """The timed images, and the seconds that reading them takes on all cores."""
    started = time.monotonic()
    images = list(prefetch(lambda file: read_radiograph(Path(file)).image, TIMED))
    return images, time.monotonic() - started


def framed(size: int) -> np.ndarray:
    return np.stack([frame(image, size, "stretch") for image in decoded()[0]], dtype="f")


def keras_speed(policy: str) -> float:
    """The networks alone, warm, on decoded images: reading files counts as free."""
    from cxrstack.networks.runtime import keras

    def in_policy(layer):
        return type(layer).from_config(
            layer.get_config() | ({"dtype": policy} if layer.name[:3] != "pad" else {})
        )

    seconds = 0
    for file in REPO.glob("artifacts/networks/*/*.keras"):
        stored = keras.saving.load_model(file)
        network = keras.models.clone_model(stored, clone_function=in_policy)
        network.set_weights(stored.get_weights())
        pixels = framed(network.input.shape[1])
        network.predict(pixels[:52], verbose=0)
        started = time.monotonic()
        network.predict(pixels, verbose=0)
        seconds += time.monotonic() - started
    return len(TIMED) / seconds


def onnx_runtime_speed(_: str) -> float:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    seconds = 0
    for file in REPO.glob("artifacts/model/networks/*.onnx"):
        session = onnxruntime.InferenceSession(file)
        pixels = framed(session.get_inputs()[0].shape[1])
        started = time.monotonic()
        for batch in np.array_split(pixels, len(pixels) // 8):
            session.run(["logits"], {"pixels": batch})
        seconds += time.monotonic() - started
    return len(TIMED) / seconds


def served(clients: int) -> float:
    command = [CXRSTACK, "serve", "--port", "0"]
    with subprocess.Popen(command, cwd=REPO, stderr=subprocess.PIPE, text=True) as server:
        address = next(word for line in server.stderr for word in line.split() if "http:" in word)

        def post(file: str) -> None:
            urllib.request.urlopen(f"{address}/predict", Path(file).read_bytes()).read()

        post(TIMED[0])
        started = time.monotonic()
        list(ThreadPoolExecutor(clients).map(post, TIMED[:200]))
        speed = 200 / (time.monotonic() - started)
        server.terminate()
    return speed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "labels.csv")

        def predict(files: list[str]):
            return measure([CXRSTACK, "predict", *files], REPO, output)

        cold = statistics.median(predict(FILES[:1]).seconds for _ in range(5))
        print(f"one image from a cold start: {cold:.2f} s")
        for count in 1000, 10_000:
            ours = count / (cost := predict(FILES[:count])).seconds
            print(f"cxrstack predict, {count:,} files: {cost}, {ours:.0f} images/s", flush=True)
    peers = {
        "Keras's predict": (keras_speed, "float32"),
        "Keras's predict in bfloat16": (keras_speed, "mixed_bfloat16"),
        "ONNX Runtime": (onnx_runtime_speed, ""),
    }
    for name, peer in peers.items():
        alone = in_new_process(*peer)
        whole = 1 / (1 / alone + decoded()[1] / len(TIMED))
        for part, speed in ("the networks alone", alone), ("with reading the files", whole):
            print(f"{name}, {part}: {speed:.0f} images/s, ratio {ours / speed:.2f}", flush=True)
    for clients in 1, 16:
        print(f"cxrstack serve, {clients} clients: {served(clients):.0f} images/s")
