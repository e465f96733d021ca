"""Run an ONNX graph on the CPU, with OpenVINO."""

import sys
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cxrstack.networks.precision import Precision, bfloat16_on_cpu

# OpenVINO imports its model converter if it can, and the converter reports that to Intel.
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]

import openvino  # noqa: E402

Arrays = list[NDArray[Any]]
CORE = openvino.Core()
REQUESTS_PER_CORE = 2  # one runs while the other is read and filled again


class Engine:
    """Each core takes one image at a time, so no result depends on its neighbours."""

    def __init__(self, graph: bytes, precision: Precision, outputs: Sequence[str] = ()):
        """Only what `outputs` need is computed. From bytes, a graph can name no other file."""
        model = CORE.read_model(graph)
        if outputs:
            wanted = [port for port in model.outputs if port.any_name.startswith(tuple(outputs))]
            model = openvino.Model(wanted, model.get_parameters())
        model.reshape([1, *model.input().partial_shape[1:]])
        arithmetic = "bf16" if bfloat16_on_cpu(precision) else "f32"
        options = {
            "PERFORMANCE_HINT": "THROUGHPUT",
            "INFERENCE_PRECISION_HINT": arithmetic,
            "ENABLE_CPU_PINNING": "NO",  # two processes would pin the same cores
        }
        self.size: int = model.input().shape[1]
        self._shapes = [tuple(port.shape)[1:] for port in model.outputs]
        compiled = CORE.compile_model(model, "CPU", options)
        # No AsyncInferQueue: freeing one can wait for ever on a callback that waits for the GIL.
        count = REQUESTS_PER_CORE * compiled.get_property("OPTIMAL_NUMBER_OF_INFER_REQUESTS")
        self._requests = [compiled.create_infer_request() for _ in range(count)]
        self._busy = threading.Lock()

    def __call__(self, pixels: NDArray[Any]) -> Arrays:
        """The outputs in the graph's order, each with a row for every image."""
        results = [np.empty((len(pixels), *shape), np.float32) for shape in self._shapes]
        count = len(self._requests)
        with self._busy:
            for at in range(len(pixels) + count):
                request = self._requests[at % count]
                request.wait()  # for the image before, or one that an interrupted call left
                if at >= count:
                    for result, tensor in zip(results, request.output_tensors, strict=True):
                        result[at - count] = tensor.data[0]
                if at < len(pixels):
                    request.start_async([pixels[at : at + 1].astype(np.float32)])
        return results
