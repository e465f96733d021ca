import sys
import threading

import numpy as np
import pytest
from PIL import Image
from support import chest

from cxrstack.data.images.framing import frame
from cxrstack.errors import UserError
from cxrstack.networks.engine import Engine
from cxrstack.networks.exporting import export_front, export_network
from cxrstack.networks.fast_copy import for_training, packed, run
from cxrstack.networks.network import FEATURES, build_network, check_weights, split_frozen
from cxrstack.networks.runtime import keras
from cxrstack.networks.settings import BACKBONES, NetworkSettings
from cxrstack.networks.weights import weights_file

PIXELS = np.stack([frame(chest(n), 80, "stretch") for n in range(8)], dtype=np.float32)
CUT = {
    "resnet18": {"frozen_blocks": 2, "trained_blocks": 1, "pooled_blocks": [1, 2]},
    "densenet121": {"frozen_blocks": 7, "trained_blocks": 2, "pooled_blocks": [6]},
    "mobilenet_v3": {"frozen_blocks": 8, "trained_blocks": 7, "pooled_blocks": [2, 7]},
}
# Computed with timm 1.0.3: the first channels of the last block, pooled, for the pattern below.
MOBILENET_FEATURES = {
    "mobilenet_v2": [-0.7929, 1.8431, -0.9076, 1.1982, 3.6085, -3.2526, -1.7251, -2.5437],
    "mobilenet_v3": [4.622, -1.118, -1.6181, 0.1722, -0.6129, 5.9044, -5.0848, -5.4502],
}


def features_of(network):
    return keras.Model(network.input, network.get_layer(FEATURES).output)


def error(values, reference):
    return np.abs(np.asarray(values) - reference).max() / np.abs(reference).max()


@pytest.mark.parametrize("backbone", ["resnet18", "resnet50", "densenet201", "inception_v3"])
def test_features_equal_timms(shared, backbone):
    size = 299 if backbone == "inception_v3" else 224
    files = [shared / f"kaggle-layout/{name}/images/{name}-1.png" for name in ("COVID", "Normal")]
    pixels = np.stack(
        [np.asarray(Image.open(file).convert("L"))[:size, :size, None] for file in files]
    )
    key = BACKBONES[backbone].timm.repository.removeprefix("timm/")
    network = build_network(NetworkSettings(backbone=backbone, size=size), 2)
    (features,) = Engine(export_network(network), "float32", ["features"])(pixels)
    assert error(features, np.load(shared / "reference-features.npz")[key]) < 1e-3


@pytest.mark.parametrize("backbone", MOBILENET_FEATURES)
def test_mobilenets_equal_timms(backbone):
    rows, columns = np.indices((224, 224))
    pixels = ((3 * rows + columns**2 // 40) % 256)[None, ..., None]
    network = build_network(NetworkSettings(backbone=backbone), 2)
    (features,) = Engine(export_network(network), "float32", ["features"])(pixels)
    assert error(features[0, :8], MOBILENET_FEATURES[backbone]) < 1e-3


@pytest.mark.parametrize("backbone", CUT)
def test_the_tuned_copies_compute_what_the_plain_network_does(backbone):
    network = features_of(
        build_network(NetworkSettings(backbone=backbone, size=80, **CUT[backbone]), 2)
    )
    plain = network(PIXELS).numpy()
    assert error(Engine(export_front(network), "float32")(PIXELS)[0], plain) < 1e-4
    assert error(Engine(export_front(network), "auto")(PIXELS)[0], plain) < 0.05
    assert error(run(for_training(network, "mixed_bfloat16"), [PIXELS])[0], plain) < 0.05

    front, trained_part = split_frozen(network)
    assert not front.trainable_weights
    assert [len(output.shape) for output in front.outputs].count(4) == 1
    kept = packed(trained_part, Engine(export_front(front), "float32")(PIXELS))
    assert error(trained_part(kept), plain) < 1e-4

    copy = for_training(trained_part, "float32")
    assert error(copy(kept, training=True), trained_part(kept, training=True).numpy()) < 1e-4
    for fused, stock in zip(copy.get_weights(), trained_part.get_weights(), strict=True):
        np.testing.assert_allclose(fused, stock, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("backbone", "module"),
    [("inception_v3",) * 2, ("xception",) * 2, ("resnet50", "resnet"), ("densenet121", "densenet")],
)
def test_a_keras_weights_file_with_its_own_scaling(tmp_path, backbone, module):
    original = getattr(keras.applications, BACKBONES[backbone].keras.name)(
        False, None, pooling="avg"
    )
    original.save_weights(file := tmp_path / "own.weights.h5")
    network = build_network(NetworkSettings(backbone=backbone, size=80, weights=str(file)), 2)
    scaled = getattr(keras.applications, module).preprocess_input(np.repeat(PIXELS[:2], 3, axis=-1))
    expected = original(scaled).numpy()
    assert error(features_of(network)(PIXELS[:2]), expected) < 1e-4
    assert error(Engine(export_network(network), "float32")(PIXELS[:2])[1], expected) < 1e-4


@pytest.mark.parametrize("classes", [2, 3])
def test_the_exported_evidence_is_grad_cam(classes):
    import tensorflow as tf

    head = [{"units": 16, "batch_norm": True, "dropout": 0.5}, {"units": 8}]
    settings = NetworkSettings(backbone="resnet18", size=80, head=head, **CUT["resnet18"])
    keras.utils.set_random_seed(0)
    network = build_network(settings, classes)
    last_maps = network.get_layer("pooled_3").input
    with tf.GradientTape() as tape:
        maps, logits = keras.Model(network.input, [last_maps, network.output])(PIXELS)
        lead = logits[:, 1] - tf.reduce_mean(logits, axis=1)
    expected = np.einsum("ihwc,ic->ihw", maps, np.sum(tape.gradient(lead, maps), axis=(1, 2)))
    found, _, *evidence = Engine(export_network(network), "float32")(PIXELS)
    assert error(found, logits.numpy()) < 1e-4
    assert len(evidence) == 3
    assert error(evidence[-1][:, 1], expected) < 1e-3


@pytest.fixture(scope="module")
def engine():
    settings = NetworkSettings(backbone="resnet18", size=80, trained_blocks=1)
    return Engine(export_network(build_network(settings, 2)), "float32", ["features"])


@pytest.mark.parametrize("count", [0, 1, 3, 4, 5, 8])
def test_each_image_gets_its_own_result_however_many_there_are(engine, count):
    alone = np.concatenate([engine(image[None])[0] for image in PIXELS])
    assert len(np.unique(alone, axis=0)) == len(PIXELS)
    np.testing.assert_array_equal(engine(PIXELS[:count])[0], alone[:count])


def test_openvinos_threads_run_no_python(engine):
    """One that wants the GIL as the engine is freed hangs the process, once in many runs."""
    watch, threads = sys.monitoring, set()
    others = sys._current_frames().keys() - {threading.get_ident()}  # such as xdist's
    watch.use_tool_id(tool := watch.PROFILER_ID, "test")
    watch.register_callback(
        tool, watch.events.PY_START, lambda *_: threads.add(threading.get_ident())
    )
    watch.set_events(tool, watch.events.PY_START)
    engine(PIXELS)
    watch.set_events(tool, watch.events.NO_EVENTS)
    watch.free_tool_id(tool)
    assert threads - others == {threading.get_ident()}


def test_bad_weights_are_an_error(tmp_path):
    (tmp_path / "junk.safetensors").write_text("junk")
    (tmp_path / "junk.h5").write_text("junk")
    (tmp_path / "other.safetensors").symlink_to(weights_file(NetworkSettings(backbone="resnet18")))
    messages = {"junk.safetensors": "does not hold", "junk.h5": "does not hold"}
    messages |= {"other.safetensors": "does not hold resnet50", "gone.h5": "does not exist"}
    for name, message in messages.items():
        with pytest.raises(UserError, match=message):
            check_weights(NetworkSettings(backbone="resnet50", weights=str(tmp_path / name)))
    with pytest.raises(UserError, match="has changed"):
        check_weights(
            NetworkSettings(
                backbone="resnet50", weights=str(tmp_path / "junk.h5"), weights_hash="0"
            )
        )
