"""The verdict, the page, heat maps, and scores on other images."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import roc_auc_score
from support import Workspace, split_of

import cxrstack
from cxrstack.config import Config, check, read_params
from cxrstack.data.dataset import Dataset
from cxrstack.data.images import perturbations
from cxrstack.data.phantom import PhantomSettings, draw
from cxrstack.evaluation.controls import score_controls
from cxrstack.evaluation.verdict import Verdict
from cxrstack.files import read_json
from cxrstack.inference.heat import heat_map
from cxrstack.pipeline import artifacts, gathering

HOSTILE = "<script>alert(1)</script>"
TINY = "models.resnet18={size:32,epochs:2}", "~meta.logistic"


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    """A phantom whose corner marker gives the label away, from four sources of one class each."""
    top, rows = tmp_path_factory.mktemp("marked"), []
    for folder in "images", "masks":
        (top / "set" / folder).mkdir(parents=True)
    for patient in range(120):
        label = ("Normal", "Opacity")[patient % 2]
        phantom, name = (
            draw(PhantomSettings(size=64, marker=True), label, patient),
            f"<i>{patient}.png",
        )
        phantom.image.save(top / "set/images" / name)
        Image.fromarray(phantom.lungs).save(top / "set/masks" / name)
        shown = HOSTILE if patient % 2 else label
        rows.append([f"images/{name}", shown, f"<b>site {patient % 4}", "FM"[patient // 2 % 2]])
    table = pd.DataFrame(rows, columns=["path", "label", "source", "sex"])
    table.to_csv(top / "set/labels.csv", index=False)
    workspace = Workspace.create(top / "repo")
    settings = "data.path=../set/labels.csv", "data.carry=[sex]", "split.test=0.25"
    wishes = "select.sensitivity=0.95", "report.prevalence=0.003"
    result = workspace.run("cxrstack", "run", "experiment=smoke", *TINY, *settings, *wishes)
    workspace.output = result.stderr
    return workspace


def test_a_corner_marker_is_named_as_a_shortcut_everywhere(marked):
    metrics = read_json(marked.path / "metrics.json")
    headline, *reasons = metrics["verdict"]["sentences"]
    assert metrics["verdict"]["finding"] == "shortcut"
    assert metrics["controls"]["outer_frame"]["auc"] == 1
    for words in "outer 6% frame", "cannot separate disease from source", "is unverified":
        assert words in " ".join(reasons)
    (run,) = [run for run in marked.mlflow()[1] if "verdict" in run.data.tags]
    files = "artifacts/report.html", "artifacts/model/README.md"
    texts = [(marked.path / file).read_text() for file in files]
    for text in marked.output, run.data.tags["mlflow.note.content"], *texts:
        assert headline in text
    assert "<script" not in texts[1]


def test_a_clean_phantom_has_no_shortcut(finished):
    verdict = read_json(finished.path / "metrics.json")["verdict"]
    assert verdict["finding"] in ("no shortcut found", "coarse")
    assert verdict["sentences"][0].startswith("No shortcut was found")
    assert "synthetic" in " ".join(verdict["sentences"])


@pytest.mark.parametrize(
    ("changes", "classes", "finding"),
    [
        ({"source_accuracy": 0.99}, [0, 1], "confounded"),
        ({"leaked": 3}, [0, 1], "leak"),
        ({}, [0], "one class"),
    ],
)
def test_other_findings_head_the_verdict(finished, monkeypatch, changes, classes, finding):
    monkeypatch.chdir(finished.path)
    config, dataset = check(read_params(), Config), Dataset.load(artifacts.DATASET)
    trial = gathering.trial(config, gathering.results(config, dataset))
    kept = trial.rows.label.isin(classes).to_numpy()
    scores = {name: each[kept] for name, each in trial.scores.items()}
    trial = replace(trial, rows=trial.rows[kept], scores=scores)
    assert Verdict.of(trial, replace(gathering.provenance(dataset), **changes)).finding == finding


def test_heat_falls_on_the_lesions(finished):
    cases = [draw(PhantomSettings(size=96), "Opacity", 500 + patient) for patient in range(40)]
    answers = cxrstack.load(finished.path / "artifacts/model").predict(
        [c.image for c in cases], True
    )
    hits = [
        case.lesions.flat[answer.heat.ensemble.argmax()]
        for case, answer in zip(cases, answers, strict=True)
        if answer.label == "Opacity"
    ]
    assert len(hits) > 20
    assert np.mean(hits) > 5 * np.mean([case.lesions.mean() for case in cases])


def test_a_padded_networks_heat_lands_on_the_image():
    grid = np.zeros((8, 8), np.float32)
    grid[2, 6] = 1  # the top of an image that fills the middle four rows
    heat = heat_map([grid], 0, (80, 40), "pad")
    assert np.unravel_index(heat.argmax(), heat.shape) == pytest.approx((5, 65), abs=1)


def test_the_threshold_is_the_packaged_models(marked):
    threshold = read_json(marked.path / "metrics.json")["threshold"]
    table = pd.read_csv(marked.path / "artifacts/predictions.csv")
    assert ((table[f"p_{HOSTILE}"] >= threshold) == (table.predicted == HOSTILE)).all()
    model = cxrstack.load(marked.path / "artifacts/model", decline=False)
    labels = [answer.label for answer in model.predict(marked.path / path for path in table.path)]
    assert labels == table.predicted.tolist()


@pytest.mark.parametrize(("width", "media"), [(1400, "screen"), (360, "screen"), (680, "print")])
def test_the_page_in_a_browser(marked, page, width, media):
    page.set_viewport_size({"width": width, "height": 800})
    page.emulate_media(media=media)
    page.goto((marked.path / "artifacts/report.html").as_uri())
    assert page.locator("script, b:not(.track b), i:not(.track i)").count() == 0
    assert HOSTILE in page.inner_text("#classes")
    assert "At 0.3%" in page.inner_text("#prevalence")
    for words in "<b>site 1", "epochs of Adam", "By sex", "covered by their masks", "CLAIM":
        assert words in page.inner_text("body")
    assert page.locator("#verdict").bounding_box()["y"] < 300
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.outside == []
    if media == "print":
        assert page.pdf().count(b"/Type /Page\n") >= 3


def test_only_the_local_page_names_files(marked, page):
    assert ".png" not in (marked.path / "artifacts/report.html").read_text()
    page.goto((marked.path / "artifacts/local/gallery.html").as_uri())
    assert page.locator("script, i").count() == 0
    assert "images/<i>" in page.inner_text("body")
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")


def test_the_real_sample_is_confounded(shared):
    split = split_of(shared / "radiography-sample", {"test": 0.3})
    dataset = Dataset.from_split(split[split.left_out == ""], ["Normal", "COVID"], True, False)
    files = dict(zip(split.image, split.path, strict=True))
    for scores in score_controls(dataset, lambda key: Image.open(files[key]).convert("L")).values():
        assert roc_auc_score(dataset.part("test").label, scores[:, 1]) > 0.8


def test_an_outside_set_of_one_class_with_twins_in_it(finished, tmp_path):
    split = pd.read_csv(finished.path / "artifacts/split.csv").drop_duplicates("group")
    exact, other = split.path[(split.split == "train") & (split.label == "Normal")][:2]
    (folder := tmp_path / "outside/normal").mkdir(parents=True)
    shutil.copy(finished.path / exact, folder / "copy.png")
    perturbations.resize(Image.open(finished.path / other), 80).save(
        folder / "twin.jpg", quality=90
    )
    for patient in range(12):
        draw(PhantomSettings(size=96), "Normal", 900 + patient).image.save(
            folder / f"{patient}.png"
        )
    Image.new("L", (96, 96)).save(folder / "blank.png")

    outside, model = Workspace(tmp_path), finished.path / "artifacts/model"
    found = json.loads(
        outside.run("cxrstack", "evaluate", "outside", "--model", model, "--json").stdout
    )
    assert (found["twins_of_training_images"], found["twins_checked"]) == (2, "all")
    assert (found["all"]["images"], found["all"]["auc"], found["all"]["recall"]) == (13, None, None)
    assert found["all"]["specificity"] == found["all"]["confusion"]["Normal"]["Normal"] / 13
    assert found["accepted"]["images"] == round(13 * (1 - found["declined"])) < 13

    shutil.copytree(model, tmp_path / "model")
    printed = outside.run("cxrstack", "evaluate", "outside", "--model", "model").stdout
    assert "twins of training images: 1." in printed
    assert "exact copies only" in printed
    folder.rename(folder.with_name("healthy"))
    refused = outside.run("cxrstack", "evaluate", "outside", "--model", "model", status=1)
    assert "labelled 'healthy', and the model knows 'Normal', 'Opacity'" in refused.stderr


def test_compare_pairs_two_runs_or_says_why_not(finished, marked, tmp_path):
    table = pd.read_csv(finished.path / "artifacts/predictions.csv", dtype=str)
    wrong = (table.label != table.predicted).sum()
    table.assign(predicted=table.label)[::-1].to_csv(tmp_path / "predictions.csv")
    (run,) = [run for run in finished.mlflow()[1] if "verdict" in run.data.tags]
    printed = finished.run("cxrstack", "compare", tmp_path, run.info.run_id[:8]).stdout
    assert (f": {wrong} image" if wrong else "as many images right") in printed
    refused = finished.run("cxrstack", "compare", "workspace", marked.path, status=1).stderr
    assert "different test images" in refused


def test_folds_are_pooled(marked):
    before = (marked.path / "dvc.lock").read_text()
    output = marked.run("cxrstack", "cross-validate", "--folds", "2").stderr
    (folder,) = marked.path.glob("sweeps/cross-validation-*")
    pooled, metrics = pd.read_csv(folder / "predictions.csv"), read_json(folder / "metrics.json")
    assert len(pooled) == pooled.path.nunique() == metrics["test"]["images"] == 120
    assert pooled.groupby("group").fold.nunique().max() == 1
    assert metrics["test"]["accuracy"] == pytest.approx((pooled.label == pooled.predicted).mean())
    assert metrics["verdict"]["sentences"][0] in output
    assert "By fold" in (folder / "report.html").read_text()
    assert (marked.path / "dvc.lock").read_text() == before


def test_sources_are_left_out_in_turn(marked, tmp_path):
    table = pd.read_csv(marked.path.parent / "set/labels.csv")
    table["path"] = [marked.path.parent / "set" / path for path in table.path]
    command = "cxrstack", "cross-validate", "--by-source", f"data.path={tmp_path}/labels.csv"
    table.assign(source=table.label).to_csv(tmp_path / "labels.csv", index=False)
    assert "cannot separate disease from source" in marked.run(*command, status=1).stderr
    table.assign(source=table.sex).to_csv(tmp_path / "labels.csv", index=False)
    report = marked.run(*command).stderr.split()[-1].removesuffix(".")
    pooled = pd.read_csv((marked.path / report).with_name("predictions.csv"))
    assert pooled.groupby("fold").source.agg(list).tolist() == [["F"] * 60, ["M"] * 60]
