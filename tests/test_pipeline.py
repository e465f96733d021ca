"""The pipeline as users run it: real DVC, real MLflow, real fits."""

import io
import json
import os
import shutil
import time
import zipfile

import numpy as np
import pandas as pd
import psutil
import pytest
from PIL import Image
from support import Workspace, write_chests

import cxrstack
from cxrstack.errors import UserError
from cxrstack.files import file_digest, read_json, write_json

SECOND_MODEL = "models.other={backbone:resnet18,size:32,trained_blocks:1,epochs:2,batch_size:8}"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    workspace = Workspace.create(tmp_path_factory.mktemp("repo"))
    workspace.output = workspace.run("cxrstack", "run", "experiment=smoke", SECOND_MODEL).stderr
    workspace.commit()
    return workspace


def test_a_run_ends_with_a_leaderboard_and_its_files_agree(finished):
    for text in (
        "holdout",
        "logistic",
        "synthetic",
        "The positive class is Opacity",
        "uv run mlflow ui",
    ):
        assert text in finished.output
    for noise in "tensorflow", "oneDNN", "WARNING", "Warning", "absl":
        assert noise not in finished.output
    test = read_json(finished.path / "metrics.json")["test"]
    predictions = pd.read_csv(finished.path / "artifacts/predictions.csv")
    split = pd.read_csv(finished.path / "artifacts/split.csv")
    assert list(split)[:4] == ["path", "label", "group", "split"]
    assert set(predictions.path) == set(split.path[split.split == "test"])
    assert test["accuracy"] == pytest.approx((predictions.label == predictions.predicted).mean())
    assert test["recall"] == pytest.approx(
        (predictions.predicted[predictions.label == "Opacity"] == "Opacity").mean()
    )
    assert {"resnet18:p_Opacity", "other:p_Normal", "mean:p_Opacity"} <= set(predictions)


def test_a_second_repro_does_nothing_and_dvcs_views_work(finished):
    assert finished.repro() == set()
    assert "up to date" in finished.run("dvc", "status").stdout
    assert "test.accuracy" in finished.run("dvc", "metrics", "show").stdout
    finished.run("dvc", "plots", "show")
    page = (finished.path / "dvc_plots/index.html").read_text()
    assert "Confusion matrix" in page
    assert "curves-resnet18" in page


def test_mlflow_has_the_run_and_nothing_that_names_a_patient(finished):
    client, runs = finished.mlflow()
    by_name = {run.info.run_name: run for run in runs}
    parent = by_name.pop("smoke, seed 0")
    assert set(by_name) == {"resnet18", "other", "mean", "logistic"}
    assert parent.data.params["models.resnet18.size"] == "64"
    assert (
        parent.data.metrics["test.accuracy"]
        == read_json(finished.path / "metrics.json")["test"]["accuracy"]
    )
    commit = finished.run("git", "rev-parse", "HEAD~").stdout.strip()
    for name, run in by_name.items():
        assert (run.info.status, run.data.tags["mlflow.parentRunId"]) == (
            "FINISHED",
            parent.info.run_id,
        )
        assert run.data.tags["mlflow.source.git.commit"] == commit
        assert len(run.data.tags["data.hash"]) == 32
        assert [file.path for file in client.list_artifacts(run.info.run_id, "plots")] == [
            f"plots/confusion-{name}.png"
        ]
    network = by_name["resnet18"].info.run_id
    assert [point.step for point in client.get_metric_history(network, "train_loss")] == [
        1,
        2,
        3,
        4,
    ]
    assert "checkpoints/resnet18.keras" in [
        file.path for file in client.list_artifacts(network, "checkpoints")
    ]
    for folder in "mlruns", "artifacts/model":
        for file in filter(os.path.isfile, (finished.path / folder).rglob("*")):
            assert b"patient00" not in file.read_bytes()


def test_a_change_reruns_only_what_it_touches(finished, tmp_path):
    workspace = finished.copy(tmp_path / "repo")
    workspace.edit("penalty: 1", "penalty: 7")
    assert workspace.repro() == {"meta@logistic", "select", "evaluate", "package"}
    workspace.edit("epochs: 2", "epochs: 3")
    assert {
        stage for stage in workspace.repro() if stage.startswith(("train", "predict", "ingest"))
    } == {"train@other", "predict@other"}

    output = workspace.run("cxrstack", "run", "~models.other").stderr
    assert "models.other: removed" in output
    assert "training" not in output
    assert "penalty: 7" in (workspace.path / "params.yaml").read_text()
    assert not list((workspace.path / "artifacts").rglob("*other*"))


def test_after_kill_9_the_run_resumes_and_ends_as_an_unbroken_one(finished, tmp_path):
    unbroken, broken = finished.copy(tmp_path / "unbroken"), finished.copy(tmp_path / "broken")
    for workspace in unbroken, broken:
        workspace.edit("epochs: 2", "epochs: 40")
    shutil.rmtree(unbroken.path / ".cache")  # which loses only time
    whole = unbroken.start("dvc", "repro", "train@other")
    process = broken.start("dvc", "repro", "train@other")
    while not list(broken.path.glob(".cache/resume/*/state.npz")):
        assert process.poll() is None
        time.sleep(0.02)
    stages = psutil.Process(process.pid).children(recursive=True)
    process.kill()  # DVC alone: its stage has to notice
    process.communicate()
    assert not psutil.wait_procs(stages, timeout=20)[1]

    assert "resuming after epoch" in broken.run("dvc", "repro", "train@other").stderr
    whole.communicate()
    histories = [
        read_json(each.path / "artifacts/networks/other/training.json")
        for each in (unbroken, broken)
    ]
    assert histories[0] == histories[1]
    client, (run,) = broken.mlflow()
    assert run.info.status == "FINISHED"
    assert [point.step for point in client.get_metric_history(run.info.run_id, "epoch")] == list(
        range(1, 41)
    )


def test_a_second_clone_has_nothing_to_rebuild_after_push_and_pull(finished, tmp_path):
    first = finished.copy(tmp_path / "first")
    first.run("dvc", "remote", "add", "-d", "store", tmp_path / "remote")
    first.commit()
    first.run("dvc", "push")
    first.run("git", "clone", "-q", ".", tmp_path / "second")
    second = Workspace(tmp_path / "second")
    second.run("dvc", "pull")
    assert second.repro() == set()


def test_kaggles_download_lands_in_data_and_is_versioned(tmp_path, phantom, monkeypatch):
    import kagglehub

    from cxrstack.pipeline.running import configure

    def download(handle, output_dir, force_download):
        assert handle == "tawsifurrahman/covid19-radiography-database"
        for label, name in ("Normal", "Normal"), ("Opacity", "COVID"):
            for part in "images", "masks":
                shutil.copytree(phantom / label, f"{output_dir}/Dataset/{name}/{part}")

    workspace = Workspace.create(tmp_path / "repo")
    monkeypatch.chdir(workspace.path)
    monkeypatch.setattr(kagglehub, "dataset_download", lambda *_, **__: 1 / 0)
    with pytest.raises(UserError, match="unpack it as data/radiography"):
        configure(["data=radiography"])
    monkeypatch.setattr(kagglehub, "dataset_download", download)
    configure(["data=radiography"])
    workspace.run("dvc", "repro", "balance")
    count = len(list(phantom.rglob("*.png")))
    assert len(pd.read_csv("artifacts/split.csv")) == count
    assert f"nfiles: {2 * count}" in (workspace.path / "data.dvc").read_text()
    workspace.run("dvc", "remote", "add", "-d", "store", tmp_path / "remote")
    workspace.run("dvc", "push", "data.dvc")
    for folder in "data", ".dvc/cache":
        shutil.rmtree(folder)
    workspace.run("dvc", "pull", "data.dvc")
    assert len(list(workspace.path.glob("data/**/*.png"))) == 2 * count


@pytest.mark.parametrize("path", ["../labels.csv", "../links"])
def test_dvc_sees_an_image_change_behind_a_table_or_a_link(tmp_path, monkeypatch, path):
    from cxrstack.pipeline.running import configure

    write_chests(tmp_path, names := [f"images/{n}.png" for n in range(4)])
    (tmp_path / "labels.csv").write_text(
        "\n".join(["path,label", *(f"{name},A" for name in names)])
    )
    workspace = Workspace.create(tmp_path / "repo")
    monkeypatch.chdir(workspace.path)
    (tmp_path / "links").mkdir()
    (tmp_path / "links/A").symlink_to(tmp_path / "images")
    configure([f"data.path={path}"])
    workspace.run("dvc", "repro", "ingest")
    write_chests(tmp_path, ["images/3.png"])
    assert "Running stage 'ingest'" in workspace.run("dvc", "repro", "ingest").stdout


@pytest.mark.parametrize(
    ("files", "overrides", "message"),
    [
        (None, [], "set does not exist"),
        ([], [], "set holds no images"),
        (["COVID/1.png"], [], "only one class, 'COVID'"),
        (["COVID/1.png", "Normal/1.png"], [], "'COVID' is too small to split"),
        (["COVID/broken.png", "Normal/1.png"], [], "set/COVID/broken.png (not a PNG"),
        (
            "phantom",
            ["models.other.weights=hf://nobody/nothing"],
            "nobody/nothing on Hugging Face could not be downloaded",
        ),
    ],
)
def test_bad_input_gets_one_sentence_before_any_training(
    finished, tmp_path, files, overrides, message
):
    workspace = finished.copy(tmp_path / "repo")
    if files != "phantom":
        overrides = ["data.path=set"]
        if files is not None:
            (workspace.path / "set").mkdir()
            write_chests(workspace.path / "set", files)
        for broken in workspace.path.glob("set/*/broken.png"):
            broken.write_text("no image")
    result = workspace.run("cxrstack", "run", "seed=1", *overrides, status=1, HF_HUB_OFFLINE="1")
    assert message in result.stderr.splitlines()[-1]
    assert "training on" not in result.stderr


def test_a_data_folder_that_is_a_link_is_refused(tmp_path, phantom):
    workspace = Workspace.create(tmp_path)
    (tmp_path / "data").symlink_to(phantom)
    assert "data is a link" in workspace.run("cxrstack", "run", status=1).stderr


def test_a_misspelt_hand_edit_stops_dvc_repro(finished, tmp_path):
    workspace = finished.copy(tmp_path / "repo")
    workspace.edit("penalty", "penalti")
    assert (
        "no setting meta.logistic.penalti: did you mean penalty?"
        in workspace.run("dvc", "repro", status=255).stderr
    )


def test_the_model_folder_alone_gives_the_pipelines_scores(finished, tmp_path):
    shutil.copytree(finished.path / "artifacts/model", tmp_path / "model")
    expected = pd.read_csv(finished.path / "artifacts/predictions.csv")
    paths = [finished.path / path for path in expected.path]
    (tmp_path / "=1+1.png").write_text("no image")
    result = Workspace(tmp_path).run(
        "cxrstack", "predict", "=1+1.png", *paths, "--model", "model", status=1
    )
    printed = pd.read_csv(io.StringIO(result.stdout))
    assert list(printed) == ["path", "label", "status", "p_Normal", "p_Opacity"]
    assert printed.loc[0, ["path", "status"]].tolist() == ["./=1+1.png", "unreadable"]
    assert printed.label[1:].tolist() == expected.predicted.tolist()
    np.testing.assert_allclose(printed.p_Opacity[1:], expected.p_Opacity, atol=1e-6)

    model, image = cxrstack.load(tmp_path / "model"), Image.open(paths[0])
    answers = model.predict([paths[0], image.convert("RGB"), np.asarray(image)]) + model.predict(
        image
    )
    assert [each.probabilities["Opacity"] for each in answers] == pytest.approx(
        [expected.p_Opacity[0]] * 4
    )


def test_a_damaged_newer_or_hostile_model_folder_is_refused(finished, tmp_path):
    from cxrstack.networks.runtime import keras

    with pytest.raises(UserError, match="holds no model"):
        cxrstack.load(tmp_path)
    folder = shutil.copytree(finished.path / "artifacts/model", tmp_path / "model")
    manifest, name = read_json(folder / "model.json"), "networks/other.keras"
    mark = str(tmp_path / "code ran")
    keras.Sequential(
        [keras.Input((1,)), keras.layers.Lambda(lambda x: (open(mark, "w").close(), x)[1], (1,))]
    ).save(folder / name)
    assert "Lambda" in json.dumps(json.loads(zipfile.ZipFile(folder / name).read("config.json")))
    with pytest.raises(UserError, match=r"other.keras is missing or damaged"):
        cxrstack.load(folder)
    manifest["hashes"][name] = file_digest(folder / name)
    write_json(folder / "model.json", manifest)
    with pytest.raises(UserError, match="did not write"):
        cxrstack.load(folder)
    assert not os.path.exists(mark)
    write_json(folder / "model.json", manifest | {"format": 2})
    with pytest.raises(UserError, match="newer format 2"):
        cxrstack.load(folder)
