"""The model folder, through each way of using it."""

import io
import json
import os
import shutil
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pydicom.data
import pytest
from PIL import Image, ImageOps
from scipy.special import softmax
from sklearn.datasets import load_sample_images
from support import Workspace, chest

import cxrstack
from cxrstack.data.images.framing import frame
from cxrstack.errors import UserError
from cxrstack.files import file_digest, read_json, write_json
from cxrstack.inference.familiarity import Familiarity
from cxrstack.inference.folder import FORMAT

STORED = Path(__file__).with_name("models")
# One tiny network, trained on the phantom from a random start, as each release wrote it. These
# were its scores for Opacity then.
STORED_SCORES = [0.1677, 0.99234, 0.33495, 0.99991, 0.03724, 0.99997]


@pytest.fixture(scope="module")
def alone(finished, tmp_path_factory):
    """A folder with nothing but a copy of the model, and the pipeline's own test scores."""
    workspace = Workspace(tmp_path_factory.mktemp("alone"))
    workspace.model = shutil.copytree(finished.path / "artifacts/model", workspace.path / "model")
    workspace.expected = pd.read_csv(finished.path / "artifacts/predictions.csv")
    workspace.files = [finished.path / path for path in workspace.expected.path]
    return workspace


@pytest.fixture(scope="module")
def server(alone):
    with alone.serving("cxrstack", "serve", "--model", "model", "--port") as address:
        yield address


def post(address, body, **headers):
    try:
        request = urllib.request.Request(f"{address}/predict", body, headers)
        with urllib.request.urlopen(request) as response:
            return response.status, json.load(response)
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def test_the_command_gives_the_pipelines_scores(alone):
    (alone.path / "=1+1.png").write_text("no image")
    command = "cxrstack", "predict", "=1+1.png", *alone.files, "--model", "model"
    printed = pd.read_csv(io.StringIO(alone.run(*command, "--no-decline", status=1).stdout))
    assert list(printed) == ["path", "label", "status", "p_Normal", "p_Opacity"]
    assert printed.loc[0, ["path", "status"]].tolist() == ["./=1+1.png", "unreadable"]
    assert printed.label[1:].tolist() == alone.expected.predicted.tolist()
    np.testing.assert_allclose(printed.p_Opacity[1:], alone.expected.p_Opacity, atol=1e-6)

    command += "--json", "--heat-maps", "heat"
    bad, *lines = map(json.loads, alone.run(*command, status=1).stdout.splitlines())
    assert bad["problem"].startswith("not a PNG")
    assert {Image.open(alone.path / line["heat_map"]).mode for line in lines} == {"RGB"}
    assert len(list((alone.path / "heat").iterdir())) == len(lines) == len(alone.files)
    assert "not an empty folder" in alone.run(*command, status=1).stderr


def test_python_takes_paths_images_and_arrays(alone):
    model, image = cxrstack.load(alone.model), Image.open(alone.files[0])
    answers = model.predict([alone.files[0], image.convert("RGB"), np.asarray(image)])
    scores = [each.probabilities["Opacity"] for each in answers + model.predict(image)]
    assert scores == pytest.approx([alone.expected.p_Opacity[0]] * 4)
    for wrong in np.zeros((2, 9, 9, 9)), b"bytes":
        with pytest.raises(UserError, match="is no image"):
            model.predict([wrong])


def test_mlflows_model_gives_the_pipelines_scores(finished, alone):
    (run,) = [run for run in finished.mlflow()[1] if "model.uri" in run.data.tags]
    script = f"""import mlflow, pandas
mlflow.set_tracking_uri("sqlite:///mlruns/mlflow.db")
model = mlflow.pyfunc.load_model("{run.data.tags["model.uri"]}")
print(model.predict(pandas.read_csv("artifacts/predictions.csv")).to_csv())"""
    printed = pd.read_csv(io.StringIO(finished.run("python", "-c", script).stdout))
    np.testing.assert_allclose(printed.p_Opacity, alone.expected.p_Opacity, atol=1e-6)
    assert not list(finished.path.glob("mlruns/**/*.pkl"))


def test_mlflows_model_leaves_the_repos_lock_file_behind(alone, tmp_path, monkeypatch):
    from cxrstack.tracking.logged_model import log_model
    from cxrstack.tracking.runs import Tracker

    monkeypatch.chdir(tmp_path)
    for name in "uv.lock", "pyproject.toml":
        (tmp_path / name).write_text("# hush")
    with Tracker().run("run", "key") as run:
        log_model(run, alone.model)
    stored = [file for file in tmp_path.glob("mlruns/**/*") if file.is_file()]
    assert "MLmodel" in {file.name for file in stored}
    assert not [file for file in stored if b"# hush" in file.read_bytes()]


def test_another_runtime_opens_the_networks(alone):
    import onnxruntime

    session = onnxruntime.InferenceSession(alone.model / "networks/resnet18.onnx")
    pixels = np.stack([frame(Image.open(file), 64, "stretch") for file in alone.files], dtype="f")
    scores = softmax(session.run(None, {"pixels": pixels})[0], axis=1)
    np.testing.assert_allclose(scores[:, 1], alone.expected["resnet18:p_Opacity"], atol=0.1)


def test_predicting_loads_nothing_slow_and_nothing_that_reports(alone):
    script = """import sys, cxrstack, cxrstack.inference.printing
cxrstack.load("model").predict(sys.argv[1], heat_maps=True)
loaded = {"tensorflow", "mlflow", "sklearn", "pandas", "openvino_telemetry"} & set(sys.modules)
assert not loaded, loaded"""
    alone.run("python", "-c", script, alone.files[0])


def test_it_declines_what_is_no_chest_and_accepts_new_chests(alone):
    model, chests = cxrstack.load(alone.model), [chest(700 + patient) for patient in range(30)]
    strangers = [
        *map(ImageOps.invert, chests[:5]),
        chests[0].rotate(90),
        *load_sample_images().images,
        pydicom.data.get_testdata_file("CT_small.dcm", download=False),
        *(Image.new("L", (96, 96), level) for level in (0, 128, 255)),
    ]
    for answer in model.predict(strangers):
        assert (answer.status, answer.label) == ("unfamiliar", None)
        assert sum(answer.probabilities.values()) == pytest.approx(1)
    assert np.mean([answer.status == "ok" for answer in model.predict(chests)]) > 0.8


def test_inverted_films_are_declined_by_a_network_that_hardly_notices_them():
    random = np.random.default_rng(0)
    train, holdout, new = random.normal(size=(3, 2000, 400))
    inversion = 12 * np.eye(400)[0]  # a usual image is 20 from its class

    def scores(count):
        return {"net": softmax(random.normal(0, 4, (count, 2)), axis=1)}

    labels, inverted = np.arange(2000) % 2, train[:64] + inversion
    familiarity = Familiarity.fit(train, labels, inverted, holdout, scores(2000))
    assert familiarity.declines({"net": new + inversion}, scores(2000)).mean() > 0.95
    assert familiarity.declines({"net": new}, scores(2000)).mean() < 0.05


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_folder_of_every_released_format_opens(number):
    images = [chest(1000 + at, 64, label) for at, label in enumerate(["Normal", "Opacity"] * 3)]
    answers = cxrstack.load(STORED / f"format-{number}").predict(images, heat_maps=True)
    scores = [answer.probabilities["Opacity"] for answer in answers]
    assert scores == pytest.approx(STORED_SCORES, abs=2e-3)
    assert answers[0].heat.picture().size == (64, 64)


def test_the_stored_limit_means_what_it_did():
    model = cxrstack.load(STORED / "format-2")
    scores, features = model.scorers["tiny"]([chest(1000, 64), chest(1001, 64, "Opacity")])
    beyond = model.familiarity.strangeness(features, {"tiny": scores}) - model.familiarity.limit
    assert beyond == pytest.approx([-3.55, -3.96], abs=0.05)


def replace(folder, name, write):
    """With its hash, as someone would who meant harm."""
    write(folder / name)
    with pytest.raises(UserError, match=f"{name} is missing or damaged"):
        cxrstack.load(folder)
    manifest = read_json(folder / "model.json")
    manifest["hashes"][name] = file_digest(folder / name)
    write_json(folder / "model.json", manifest)


@pytest.mark.parametrize("name", ["networks/tiny.onnx", "familiar.safetensors", "ensemble.json"])
def test_a_damaged_or_newer_folder_is_refused(tmp_path, name):
    with pytest.raises(UserError, match="holds no model"):
        cxrstack.load(tmp_path)
    folder = shutil.copytree(STORED / "format-2", tmp_path / "model")
    replace(folder, name, lambda file: file.write_bytes(file.read_bytes()[:40]))
    with pytest.raises(UserError, match="did not write"):
        cxrstack.load(folder)
    write_json(folder / "model.json", {"format": FORMAT + 1})
    with pytest.raises(UserError, match=f"newer format {FORMAT + 1}"):
        cxrstack.load(folder)


def test_code_in_a_keras_network_does_not_run(tmp_path):
    from cxrstack.networks.runtime import keras

    folder, mark = shutil.copytree(STORED / "format-1", tmp_path / "model"), str(tmp_path / "ran")
    code = keras.layers.Lambda(lambda x: (open(mark, "w").close(), x)[1], (1,))
    replace(folder, "networks/tiny.keras", keras.Sequential([keras.Input((1,)), code]).save)
    with pytest.raises(UserError, match="did not write"):
        cxrstack.load(folder)
    assert not os.path.exists(mark)


def test_sixteen_clients_at_once_get_the_pipelines_scores(alone, server):
    with ThreadPoolExecutor(16) as clients:
        replies = list(clients.map(lambda file: post(server, file.read_bytes()), alone.files * 4))
    scores = [answer["probabilities"]["Opacity"] for _, answer in replies]
    np.testing.assert_allclose(scores, np.tile(alone.expected.p_Opacity, 4), atol=1e-6)


def test_a_bad_upload_gets_a_clear_refusal(alone, server):
    whole = alone.files[0].read_bytes()
    cases = [
        (422, "damaged", whole[: len(whole) // 2], {}),
        (422, "not a PNG", b"words", {}),
        (422, "not a PNG", b"", {}),
        (413, "100 MB", b"", {"Content-Length": str(10**9)}),
        (415, "--data-binary", whole, {"Content-Type": "multipart/form-data; boundary=x"}),
        (403, "own page", whole, {"Origin": "http://elsewhere.example"}),
        (400, "host", whole, {"Host": "elsewhere.example"}),
    ]
    for status, words, body, headers in cases:
        code, text = post(server, body, **headers)
        assert (code, words in text) == (status, True)


def test_the_page_in_a_browser(alone, server, page):
    page.goto(server)
    scan = Path(pydicom.data.get_testdata_file("CT_small.dcm", download=False))
    contents = {"<img src=x>.png": alone.files[0].read_bytes(), "ct": scan.read_bytes(), "a": b"a"}
    page.set_input_files(
        "input", [{"name": name, "mimeType": "", "buffer": each} for name, each in contents.items()]
    )
    page.wait_for_selector("article.refused")
    first, second, third = page.locator("article").all()
    for words in "<img src=x>.png", f"{alone.expected.p_Opacity[0]:.1%}", "resnet18", "other":
        assert words in first.inner_text()
    assert first.locator(".heat").evaluate("image => image.naturalWidth") == 96
    assert "Unfamiliar" in second.inner_text()
    assert "cannot be read" in third.inner_text()
    assert page.is_visible("#synthetic")
    assert page.outside == []

    dropped = page.evaluate_handle(
        """bytes => { const files = new DataTransfer();
        files.items.add(new File([new Uint8Array(bytes)], "dropped.png")); return files }""",
        list(alone.files[0].read_bytes()),
    )
    page.dispatch_event("#drop", "drop", {"dataTransfer": dropped})
    page.wait_for_selector("article:has-text('dropped.png') .result", state="visible")
