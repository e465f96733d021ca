"""The pipeline as users run it: real DVC, real MLflow, real fits."""

import io
import json
import shutil

import pandas as pd
import pytest
from support import REPO, Workspace, write_chests

from cxrstack.errors import UserError
from cxrstack.files import read_json


def test_a_run_ends_with_a_leaderboard_and_its_files_agree(finished):
    for text in (
        "holdout",
        "logistic",
        "synthetic",
        "The positive class is Opacity",
        "mlflow ui",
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


def test_a_second_repro_does_nothing_and_dvcs_views_work(repo):
    assert repo.repro() == set()
    assert "up to date" in repo.run("dvc", "status").stdout
    assert "test.accuracy" in repo.run("dvc", "metrics", "show").stdout
    repo.run("dvc", "plots", "show")
    page = (repo.path / "dvc_plots/index.html").read_text()
    assert "Confusion matrix" in page
    assert "curves-resnet18" in page


def test_dvcs_experiments_and_diffs(repo):
    repo.run("git", "config", "user.name", "t")
    repo.run("git", "config", "user.email", "t@example.org")
    output = repo.run("dvc", "exp", "run", "-n", "stiff", "-S", "meta.logistic.penalty=1e3")
    ran = {line.split("'")[1] for line in output.stdout.splitlines() if "Running stage" in line}
    assert ran == {"meta@logistic", "select", "probe", "evaluate", "package"}
    table = pd.read_csv(io.StringIO(repo.run("dvc", "exp", "show", "--csv").stdout))
    stiff = table.set_index("Experiment").loc["stiff"]
    assert stiff["meta.logistic.penalty"] == 1000
    assert stiff["test.accuracy"] == read_json(repo.path / "metrics.json")["test"]["accuracy"]
    assert "meta.logistic.penalty" in repo.run("dvc", "params", "diff").stdout
    assert "test.accuracy" in repo.run("dvc", "metrics", "diff", "--all").stdout
    assert "stiff against HEAD: " in repo.run("cxrstack", "compare", "stiff", "HEAD").stdout


def test_a_change_reruns_only_what_it_touches(finished, tmp_path):
    workspace = finished.copy(tmp_path / "repo")
    workspace.edit("epochs: 2\n", "epochs: 3\n")
    workspace.edit("penalty: 1", "penalty: 7")
    assert workspace.repro("meta@mean") == {"train@other", "predict@other", "meta@mean"}

    output = workspace.run("cxrstack", "run", "~models.other").stderr
    assert "models.other: removed" in output
    assert "training" not in output
    assert "penalty: 7" in (workspace.path / "params.yaml").read_text()
    assert not list((workspace.path / "artifacts").rglob("*other*"))


def test_a_second_clone_has_nothing_to_rebuild_after_push_and_pull(finished, tmp_path):
    first = finished.copy(tmp_path / "first")
    first.run("dvc", "remote", "add", "-d", "store", tmp_path / "remote")
    first.commit()
    first.run("dvc", "push")
    first.run("git", "clone", "-q", ".", tmp_path / "second")
    second = Workspace(tmp_path / "second")
    second.run("dvc", "pull")
    output = second.run("cxrstack", "run").stderr  # which links the clone to the package
    assert "training" not in output
    assert second.run("git", "status", "--porcelain").stdout == ""
    assert second.repro() == set()


def test_kaggles_download_lands_in_data_and_is_versioned(tmp_path, phantom, monkeypatch):
    import kagglehub
    from kagglehub.cache import Cache
    from kagglehub.handle import parse_dataset_handle
    from kagglehub.kaggle_cache_resolver import DatasetKaggleCacheResolver

    from cxrstack.pipeline.running import configure

    def download(handle, output_dir, force_download):
        assert handle == "tawsifurrahman/covid19-radiography-database"
        with monkeypatch.context() as patch:  # in a notebook, it would ignore `output_dir`
            patch.setattr("kagglehub.kaggle_cache_resolver.is_in_kaggle_notebook", lambda: True)
            assert not DatasetKaggleCacheResolver().is_supported()
        for label, name in ("Normal", "Normal"), ("Opacity", "COVID"):
            for part in "images", "masks":
                shutil.copytree(phantom / label, f"{output_dir}/Dataset/{name}/{part}")
        Cache(output_dir).mark_as_complete(parse_dataset_handle(handle).with_version(5))

    workspace = Workspace.create(tmp_path / "repo")
    monkeypatch.chdir(workspace.path)
    monkeypatch.setattr(kagglehub, "dataset_download", lambda *_, **__: 1 / 0)
    with pytest.raises(UserError, match="unpack it as data/radiography"):
        configure(["data=radiography"])
    monkeypatch.setattr(kagglehub, "dataset_download", download)
    configure(["data=radiography"])
    for other in "another/set", "tawsifurrahman/covid19-radiography-database/versions/3":
        with pytest.raises(UserError, match="holds another download"):
            configure([f"data.kaggle={other}"])
    configure(["data.kaggle=tawsifurrahman/covid19-radiography-database/versions/5"])
    workspace.run("dvc", "repro", "balance")
    count = len(list(phantom.rglob("*.png")))
    assert len(pd.read_csv("artifacts/split.csv")) == count
    assert f"nfiles: {2 * count + 1}" in (workspace.path / "data.dvc").read_text()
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
    (tmp_path / "data").rmdir()
    (tmp_path / "data").symlink_to(phantom)
    assert "data is a link" in workspace.run("cxrstack", "run", status=1).stderr


def test_a_misspelt_hand_edit_stops_dvc_repro(finished, tmp_path):
    workspace = finished.copy(tmp_path / "repo")
    workspace.edit("penalty", "penalti")
    assert (
        "no setting meta.logistic.penalti: did you mean penalty?"
        in workspace.run("dvc", "repro", status=255).stderr
    )


def test_init_refuses_to_overwrite_and_an_upgrade_marks_its_stages(repo, tmp_path):
    assert "is there already" in repo.run("cxrstack", "init", ".", status=1).stderr
    upgraded = shutil.copytree(REPO / "src/cxrstack", tmp_path / "site/cxrstack")
    with open(upgraded / "evaluation/plots.py", "a") as file:
        file.write("# A later release.\n")
    (repo.path / "src/cxrstack").unlink()
    (repo.path / "src/cxrstack").symlink_to(upgraded)
    assert list(json.loads(repo.run("dvc", "status", "--json").stdout)) == ["evaluate"]
    assert "another installation" in repo.run("dvc", "repro", status=255).stderr
