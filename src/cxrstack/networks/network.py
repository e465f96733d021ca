"""Build a classifier: grey pixels, a pretrained backbone cut to length, pooling and a head.

The result is one flat float32 model of stock Keras layers, so it saves and loads as plain data.
"""

import re
from itertools import islice

import numpy as np
from safetensors import SafetensorError, safe_open

from cxrstack.errors import UserError
from cxrstack.networks.backbone import KerasApplication, Tensor, Timm
from cxrstack.networks.runtime import keras
from cxrstack.networks.settings import NetworkSettings
from cxrstack.networks.weights import unreachable, weights_file

FEATURES = "features"
TIMM_NAMES = {
    "kernel": "weight",
    "gamma": "weight",
    "beta": "bias",
    "bias": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}


def build_network(settings: NetworkSettings, class_count: int) -> keras.Model:
    """A model from `(size, size, 1)` pixels of 0 to 255 to one logit for each class."""
    pixels = keras.Input((settings.size, settings.size, 1), name="pixels")
    mean, deviation = np.array([settings.layout.scaling.mean, settings.layout.scaling.deviation])
    scale = keras.layers.Rescaling((1 / deviation).tolist(), (-mean / deviation).tolist())
    scaled = scale(keras.layers.Concatenate()([pixels] * 3))
    if isinstance(settings.layout, Timm):
        blocks = _timm_blocks(scaled, settings.layout, settings)
    else:
        blocks = _keras_blocks(scaled, settings.layout, settings)
    if settings.frozen_blocks:
        keras.Model(pixels, blocks[settings.frozen_blocks - 1]).trainable = False

    pooled = [
        keras.layers.GlobalAveragePooling2D(name=f"pooled_{number}")(blocks[number - 1])
        for number in sorted({*settings.pooled_blocks, settings.depth})
    ]
    x = keras.layers.Concatenate(name=FEATURES)(pooled)
    for spec in settings.head:
        x = keras.layers.Dense(spec.units, "relu")(x) if spec.units else x
        x = keras.layers.BatchNormalization(momentum=0.9)(x) if spec.batch_norm else x
        x = keras.layers.Dropout(spec.dropout)(x) if spec.dropout else x
    # Straight on pretrained features, a random start would only be noise to unlearn.
    start = "glorot_uniform" if any(spec.units for spec in settings.head) else "zeros"
    units = 1 if class_count == 2 else class_count
    logits = keras.layers.Dense(units, kernel_initializer=start, name="output")(x)
    if class_count == 2:  # one sigmoid unit: softmax([0, z]) is [1 - sigmoid(z), sigmoid(z)]
        logits = keras.ops.pad(logits, [[0, 0], [1, 0]])
    return keras.Model(pixels, logits, name=settings.backbone)


def check_weights(settings: NetworkSettings) -> None:
    """Raise now what building the network would raise, perhaps hours from now."""
    if settings.weights_path is None and isinstance(settings.layout, Timm):
        weights_file(settings)
    else:
        build_network(settings, class_count=2)


def _timm_blocks(x: Tensor, layout: Timm, settings: NetworkSettings) -> list[Tensor]:
    blocks = list(islice(layout.blocks(x), settings.depth))
    try:
        with safe_open(weights_file(settings), "numpy") as stored:
            for layer in keras.Model(x, blocks[-1]).layers:
                for variable in layer.weights:
                    value = stored.get_tensor(f"{layer.name}.{TIMM_NAMES[variable.name]}")
                    depthwise = isinstance(layer, keras.layers.DepthwiseConv2D)
                    order = (2, 3, 0, 1) if depthwise else (2, 3, 1, 0)
                    variable.assign(value.transpose(order) if value.ndim == 4 else value)
    except (SafetensorError, ValueError) as error:
        raise _wrong_weights(settings) from error
    return blocks


def _keras_blocks(x: Tensor, layout: KerasApplication, settings: NetworkSettings) -> list[Tensor]:
    file = weights_file(settings)
    try:
        model = getattr(keras.applications, layout.name)(
            include_top=False, weights=str(file or "imagenet"), input_tensor=x
        )
    except Exception as error:  # Keras raises a bare Exception for a failed download
        if file:
            raise _wrong_weights(settings) from error
        raise unreachable(f"of Keras's {layout.name}", ".h5") from error
    ends = [layer.output for layer in model.layers if re.fullmatch(layout.block_ends, layer.name)]
    return ends[: settings.depth]


def _wrong_weights(settings: NetworkSettings) -> UserError:
    return UserError(
        f"{settings.weights} does not hold {settings.backbone} weights: give the model timm's "
        ".safetensors file for it, or Keras's .h5 file without the top."
    )


def split_frozen(network: keras.Model) -> tuple[keras.Model | None, keras.Model]:
    """Cut a network into its frozen front, if it has one, and the part that is trained."""
    if all(layer.trainable for layer in network.layers):
        return None, network
    live: set[int] = set()
    border: dict[int, Tensor] = {}
    for operation in network.operations:
        inputs = keras.tree.flatten(operation.input)
        # A frozen block's pooled output is kept in place of its maps, which are far larger.
        pools = isinstance(operation, keras.layers.GlobalAveragePooling2D)
        trained = getattr(operation, "trainable", False) and not pools
        if trained or any(id(tensor) in live for tensor in inputs):
            live.add(id(operation.output))
            border |= {id(tensor): tensor for tensor in inputs if id(tensor) not in live}
    kept = list(border.values())
    return keras.Model(network.input, kept), keras.Model(kept, network.output)
