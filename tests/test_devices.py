"""The GPU code, with two logical CPUs in the place of GPUs."""

import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import chest

from cxrstack.errors import UserError
from cxrstack.networks import device
from cxrstack.networks.device import Device
from cxrstack.networks.network import build_network
from cxrstack.networks.settings import NetworkSettings

# TensorFlow takes this only before its first use, so it needs a process of its own.
TWO_REPLICAS = """import sys, tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
import functools, numpy as np
from cxrstack.training import stepping
from pathlib import Path
from test_training import WorkCache, trainer
from cxrstack.networks.runtime import GPUS

stepping._mirrored = functools.cache(stepping._mirrored)  # a process has room for one strategy

def losses(gpus):
    GPUS.clear(), GPUS.update(gpus)
    plain = {"trained_blocks": 0, "head": [], "optimizer": "sgd", "precision": "float32"}
    made = trainer(WorkCache(Path(sys.argv[1])), **plain)
    history = made.fit(Path(sys.argv[1]), lambda history: None)
    return [[row["train_loss"], row["validation_loss"]] for row in history]

alone = losses({})
np.testing.assert_allclose(losses({"/CPU:0": {}, "/CPU:1": {}}), alone, rtol=1e-3)
assert abs(alone[-1][1] - np.log(2)) > 0.005
both = trainer(WorkCache(Path(sys.argv[1])))  # with batch norm, dropout and Muon
history = both.fit(Path(sys.argv[1]), lambda history: None)
assert history[-1]["train_loss"] < history[0]["train_loss"]"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="elsewhere TensorFlow decides")
def test_tensorflow_uses_onednn_on_any_x86_processor():
    from tensorflow.python.util import _pywrap_util_port

    assert _pywrap_util_port.IsMklEnabled()


def test_two_replicas_train_as_one_does(tmp_path):
    command = [sys.executable, "-c", TWO_REPLICAS, tmp_path]
    result = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "(2 × GPU in float32)" in result.stderr


@pytest.mark.parametrize(
    ("capabilities", "batch", "expected"),
    [
        ([(9, 0)] * 4, 16, "4 × card in bfloat16"),
        ([(9, 0)] * 3, 16, "2 × card in bfloat16"),
        ([(9, 0)] * 8, 4, "2 × card in bfloat16"),
        ([(8, 6), (7, 5)], 16, "2 × card in float32"),
        ([None], 16, "1 × card in float32"),
    ],
)
def test_the_choice_of_gpus_and_arithmetic(monkeypatch, capabilities, batch, expected):
    gpus = {
        f"/GPU:{at}": {"device_name": "card"} | ({"compute_capability": each} if each else {})
        for at, each in enumerate(capabilities)
    }
    monkeypatch.setattr(device, "GPUS", gpus)
    assert str(Device.choose("auto", batch)) == expected


@pytest.mark.parametrize("wrong", [2, np.nan])
def test_a_gpu_that_computes_wrong_gradients_is_refused(monkeypatch, wrong):
    def faulty(body, pixels, place):
        right = outcome(body, pixels, "/CPU:0")
        return right | {"gradients": wrong * right["gradients"]} if place == "/GPU:0" else right

    outcome = device._outcome
    monkeypatch.setattr(device, "_outcome", faulty)
    network = build_network(NetworkSettings(backbone="resnet18", size=64, trained_blocks=1), 2)
    pixels = np.stack([chest(patient, 64) for patient in range(4)], dtype="f")[..., None]
    with pytest.raises(UserError, match=r"different gradients.*CXRSTACK_DEVICE=cpu"):
        Device(("/GPU:0",)).check(network, pixels)
