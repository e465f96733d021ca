"""Write a Keras network as ONNX, which predicts without TensorFlow.

A converter would not do: the graph also holds the head's gradient, for Grad-CAM.
docs/model.md names its outputs.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from cxrstack.errors import UserError
from cxrstack.networks.backbone import Tensor
from cxrstack.networks.network import FEATURES
from cxrstack.networks.runtime import keras

OPSET, IR_VERSION = 17, 8
CHANNELS_FIRST, CHANNELS_LAST = [0, 3, 1, 2], [0, 2, 3, 1]
Layer = Any


class Graph:
    """ONNX nodes for a model's operations. Inside it, maps have their channels first."""

    def __init__(self, model: keras.Model):
        self.model = model
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []
        self.names = {id(model.input): self.node("Transpose", "pixels", perm=CHANNELS_FIRST)}
        for layer in model.operations[1:]:
            if (kind := type(layer).__name__) not in WRITERS:
                raise UserError(
                    f"{model.name} has a {kind} layer, which cannot be exported: add it to "
                    "WRITERS in cxrstack/networks/exporting.py."
                )
            inputs = map(self.name_of, keras.tree.flatten(layer.input))
            self.names[id(layer.output)] = WRITERS[kind](self, layer, *inputs)

    def name_of(self, tensor: Tensor) -> str:
        return self.names[id(tensor)]

    def node(self, kind: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"n{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def output(self, name: str, source: str, shape: tuple[int, ...]) -> None:
        self.nodes.append(helper.make_node("Identity", [source], [name]))
        self.outputs.append(_declared(name, shape))

    def serialised(self) -> bytes:
        pixels = _declared("pixels", self.model.input.shape[1:])
        graph = helper.make_graph(self.nodes, "cxrstack", [pixels], self.outputs, self.constants)
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
        return model.SerializeToString()

    def _constant(self, value: ArrayLike) -> str:
        array = np.asarray(value)
        array = array.astype(np.int64 if array.dtype.kind == "i" else np.float32)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name


def export_front(front: keras.Model) -> bytes:
    """With the outputs of the Keras model, in their order and layout."""
    graph = Graph(front)
    for at, tensor in enumerate(front.outputs):
        name = graph.name_of(tensor)
        if len(tensor.shape) == 4:
            name = graph.node("Transpose", name, perm=CHANNELS_LAST)
        graph.output(f"kept_{at}", name, tensor.shape[1:])
    return graph.serialised()


def export_network(network: keras.Model) -> bytes:
    graph, features = Graph(network), network.get_layer(FEATURES)
    classes = network.output.shape[-1]
    graph.output("logits", graph.name_of(network.output), (classes,))
    graph.output("features", graph.name_of(features.output), features.output.shape[1:])

    slopes, start = _head_gradient(graph), 0
    pools = [each for each in network.layers if each.name.startswith("pooled_")]
    for at, pool in enumerate(sorted(pools, key=lambda each: int(each.name.split("_")[1]))):
        _, height, width, channels = pool.input.shape
        own = graph.node("Slice", slopes, [start], [start := start + channels], [2])
        maps = graph.node("Reshape", graph.name_of(pool.input), [0, channels, -1])
        summed = graph.node(
            "Reshape", graph.node("MatMul", own, maps), [-1, classes, height, width]
        )
        graph.output(f"evidence_{at}", summed, (classes, height, width))
    return graph.serialised()


def _head_gradient(graph: Graph) -> str:
    """By image, class and pooled feature: the slope of the class's logit against the mean logit."""
    layers, classes = graph.model.layers, graph.model.output.shape[-1]
    units = layers[-1].units
    slopes: Any = (np.eye(classes) - 1 / classes)[None, :, -units:]
    for layer in reversed(layers[layers.index(graph.model.get_layer(FEATURES)) + 1 :]):
        if isinstance(layer, keras.layers.BatchNormalization):
            slopes = graph.node("Mul", slopes, _gain(layer))
        elif isinstance(layer, keras.layers.Dense):
            if layer.activation is keras.activations.relu:
                active = graph.node("Sign", graph.name_of(layer.output))
                slopes = graph.node("Mul", slopes, graph.node("Unsqueeze", active, [1]))
            slopes = graph.node("MatMul", slopes, layer.kernel.numpy().T)
    return slopes


def _declared(name: str, shape: tuple[int, ...]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["images", *shape])


def _padding(layer: Layer) -> str:
    return "SAME_UPPER" if layer.padding == "same" else "VALID"


def _activate(graph: Graph, layer: Layer, x: str) -> str:
    match name := layer.activation.__name__:
        case "linear":
            return x
        case "silu":
            return graph.node("Mul", x, graph.node("Sigmoid", x))
        case "hard_silu":
            return graph.node("HardSwish", x)
        case "hard_sigmoid":
            return graph.node("HardSigmoid", x, alpha=1 / 6)
        case "relu6":
            return graph.node("Clip", x, 0.0, 6.0)
    return graph.node(name.capitalize(), x)


def _convolve(graph: Graph, layer: Layer, x: str) -> str:
    """Plain, depthwise, or separable: a depthwise convolution and then a pointwise one."""
    geometry = {"strides": layer.strides, "dilations": layer.dilation_rate}
    geometry["auto_pad"] = _padding(layer)
    kernel, *rest = layer.get_weights()
    if isinstance(layer, keras.layers.Conv2D):
        geometry["group"] = layer.groups
    else:
        geometry["group"] = kernel.shape[2]
        kernel = kernel.reshape(*kernel.shape[:2], 1, -1)
    if isinstance(layer, keras.layers.SeparableConv2D):
        x = graph.node("Conv", x, kernel.transpose(3, 2, 0, 1), **geometry)
        (kernel, *rest), geometry = rest, {}
    x = graph.node("Conv", x, kernel.transpose(3, 2, 0, 1), *rest, **geometry)
    return _activate(graph, layer, x)


def _gain(norm: Layer) -> np.ndarray:
    gain = 1 / np.sqrt(norm.moving_variance.numpy() + norm.epsilon)
    return gain * norm.gamma.numpy() if norm.scale else gain


def _affine(graph: Graph, layer: Layer, x: str, gain: ArrayLike, offset: ArrayLike) -> str:
    shape = (-1, 1, 1) if len(layer.output.shape) == 4 else (-1,)
    gain, offset = (np.reshape(each, shape).astype(float) for each in (gain, offset))
    return graph.node("Add", graph.node("Mul", x, gain), offset)


def _normalise(graph: Graph, layer: Layer, x: str) -> str:
    gain = _gain(layer)
    return _affine(graph, layer, x, gain, layer.beta.numpy() - gain * layer.moving_mean.numpy())


def _pool(kind: str) -> Callable[[Graph, Layer, str], str]:
    return lambda graph, layer, x: graph.node(
        kind, x, kernel_shape=layer.pool_size, strides=layer.strides, auto_pad=_padding(layer)
    )


def _pad_maps(graph: Graph, layer: Layer, x: str) -> str:
    (top, bottom), (left, right) = layer.padding
    return graph.node("Pad", x, [0, 0, top, left, 0, 0, bottom, right])


WRITERS: dict[str, Callable[..., str]] = {
    "Activation": _activate,
    "Add": lambda graph, _, *inputs: graph.node("Sum", *inputs),
    "AveragePooling2D": _pool("AveragePool"),
    "BatchNormalization": _normalise,
    "Concatenate": lambda graph, _, *inputs: graph.node("Concat", *inputs, axis=1),
    "Conv2D": _convolve,
    "Dense": lambda graph, layer, x: _activate(
        graph, layer, graph.node("Gemm", x, *layer.get_weights())
    ),
    "DepthwiseConv2D": _convolve,
    "Dropout": lambda graph, _, x: x,
    "GlobalAveragePooling2D": lambda graph, layer, x: graph.node(
        "ReduceMean", x, axes=[2, 3], keepdims=int(layer.keepdims)
    ),
    "MaxPooling2D": _pool("MaxPool"),
    "Multiply": lambda graph, _, *inputs: graph.node("Mul", *inputs),
    "Pad": lambda graph, _, x: graph.node("Pad", x, [0, 1, 0, 0]),  # the first of two logits is 0
    "ReLU": lambda graph, layer, x: graph.node("Clip", x, 0.0, float(layer.max_value or np.inf)),
    "Rescaling": lambda graph, layer, x: _affine(graph, layer, x, layer.scale, layer.offset),
    "SeparableConv2D": _convolve,
    "ZeroPadding2D": _pad_maps,
}
