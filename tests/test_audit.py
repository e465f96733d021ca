import json
import os
import platform
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps
from support import Workspace, chest, grouped, listed, split_of, write_chests
from test_reading import write_dicom

from cxrstack.cache import WorkCache
from cxrstack.data.audit.findings import audit
from cxrstack.data.images import perturbations as change
from cxrstack.data.images import store
from cxrstack.data.images.preparation import Preparation
from cxrstack.data.ingest import ingest


@pytest.mark.parametrize("seed", [0, 1])
def test_planted_twins_are_found_and_strangers_are_not_joined(tmp_path, seed):
    random = np.random.default_rng(seed)
    (tmp_path / "A").mkdir()
    for patient in range(150):
        (image := chest(1000 * seed + patient, size=128)).save(tmp_path / f"A/{patient}.png")
        if patient < 30:
            image = change.crop(image, *random.uniform(0, 0.1, 4))
            image = change.gamma(change.resize(image, 160), random.uniform(0.7, 1.4))
            (ImageOps.mirror(image) if patient % 2 else image).save(tmp_path / f"A/{patient}.jpg")
    images, _ = grouped(tmp_path)
    patients = images.path.str.extract(r"(\d+)\.\w+$")[0]
    assert images.twins.groupby(patients).nunique().max() == 1
    assert images.twins.nunique() == 150
    assert images.group.nunique() >= 148  # phantoms are so alike that some pass for one chest


SEARCH = """
import sys, numpy
from cxrstack.data.splits import twins
twins.MOST_IN_ONE_LIST, twins.LISTS_SEARCHED = int(sys.argv[2]), 2
twins.SAME_CHEST = -1  # every pair that is proposed
print(sorted(twins.twin_pairs(numpy.load(sys.argv[1]))[1].tolist()))
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it names kernels of x86 processors")
@pytest.mark.parametrize("most_in_one_list", ["100", "2000"])
def test_another_processor_proposes_the_same_pairs(tmp_path, most_in_one_list):
    np.save(file := tmp_path / "chests.npy", [chest(patient, size=64) for patient in range(400)])
    here, older = (
        subprocess.check_output(
            [sys.executable, "-c", SEARCH, file, most_in_one_list], env=os.environ | kernels
        )
        for kernels in ({}, {"OPENBLAS_CORETYPE": "Nehalem", "FAISS_OPT_LEVEL": "generic"})
    )
    assert len(json.loads(here)) > 100
    assert here == older


def test_the_real_twins_never_cross_a_split(shared):
    root = shared / "radiography-sample"
    split = split_of(root).set_index("path")
    pairs = pd.read_csv(shared / "radiography-sample-twins.csv")
    first, second = (
        split.loc[f"{root}/" + pairs[side], ["twins", "split"]] for side in ("first", "second")
    )
    assert len(pairs) == 15
    assert (first.to_numpy() == second.to_numpy()).all()
    assert split.groupby("group").label.nunique().max() == 1


def test_dicom_patients_are_grouped_unless_the_id_is_a_placeholder(tmp_path):
    for number, patient in enumerate(["P1", "p1 ", "P2", "ANON", "ANON"]):
        (folder := tmp_path / f"case{number}").mkdir()
        write_dicom(folder / "IM1", np.asarray(chest(number)), 8, PatientID=patient)
    assert grouped(tmp_path)[0].group.factorize()[0].tolist() == [0, 0, 1, 2, 3]
    assert grouped(tmp_path, patients=["folder"])[0].group.nunique() == 5


def test_the_audit_names_each_fault(tmp_path):
    root, hostile = tmp_path / "set", "<script>alert(1)<.png"
    write_chests(
        root,
        [
            f"{split}/{label}/{n}.png"
            for split in ("train", "test")
            for label in "AB"
            for n in range(4)
        ],
    )
    shutil.copy(root / "test/A/0.png", root / "train/A" / hostile)
    shutil.copy(root / "train/A/1.png", root / "train/B/conflict.png")
    Image.new("L", (96, 96), 9).save(root / "train/A/blank.png")
    ImageOps.invert(chest(90)).save(root / "train/A/inverted.png")
    chest(91).resize((300, 96)).save(root / "train/A/wide.png")
    (root / "train/B/broken.png").write_text("no image")
    before = {path: path.stat().st_mtime_ns for path in root.rglob("*")}

    command = "cxrstack", "audit", "set", "--json", "--sheet", "sheet.html"
    found = json.loads(Workspace(tmp_path).run(*command).stdout)
    assert (found["images"], found["classes"]) == (21, {"A": 12, "B": 9})
    assert found["splits"]["test"] == {"A": 4, "B": 4}
    conflict = ["set/train/A/1.png", "set/train/B/conflict.png"]
    assert found["twin_groups"] == [["set/test/A/0.png", f"set/train/A/{hostile}"], conflict]
    assert found["label_conflicts"] == [conflict]
    named = {"leaks": f"A/{hostile}", "blank": "A/blank.png", "inverted": "A/inverted.png"}
    for fault, name in (named | {"odd_sized": "A/wide.png", "unreadable": "B/broken.png"}).items():
        assert found[fault] == [f"set/train/{name}"]
    sheet = (tmp_path / "sheet.html").read_text()
    assert "<script>" not in sheet
    assert sheet.count("<img") == 9
    assert before == {path: path.stat().st_mtime_ns for path in root.rglob("*")}


@pytest.mark.parametrize(
    ("sites", "expected"),
    [("XXXXYYYY", 1), ("XXXYYYYX", 0.75), ("XXYYXXYY", 0.5), ("ABCDEFGH", 0.5)],
)
def test_how_far_the_source_predicts_the_label(tmp_path, sites, expected):
    write_chests(tmp_path, [f"{n}.png" for n in range(8)])
    rows = [f"{n}.png,{n // 4},{site}" for n, site in enumerate(sites)]
    (tmp_path / "t.csv").write_text("\n".join(["path,label,site", *rows, "gone.png,1,X"]))
    found = audit(*grouped(tmp_path / "t.csv"))
    assert found["source_predicts_label"]["balanced_accuracy"] == expected
    assert found["missing"] == [str(tmp_path / "gone.png")]


def test_a_set_with_nothing_readable(tmp_path):
    (tmp_path / "t.csv").write_text("path,label\ngone.png,A")
    found = audit(*grouped(tmp_path / "t.csv"))
    assert (found["images"], len(found["missing"])) == (0, 1)


def test_the_audit_imports_no_tensorflow(phantom):
    script = f"""import sys; from cxrstack.cli import app
app(["audit", {str(phantom)!r}, "--json"], standalone_mode=False)
assert not {{"tensorflow", "keras", "mlflow"}} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_only_new_and_changed_images_are_decoded(tmp_path, monkeypatch):
    root, decoded, read = tmp_path / "set", [], store.read_radiograph
    monkeypatch.setattr(store, "read_radiograph", lambda path: decoded.append(path) or read(path))
    images = store.ImageStore(Preparation(), WorkCache(tmp_path / "cache"))
    write_chests(root, [f"A/{n}.png" for n in range(30)])
    first, _ = ingest(listed(root), images)
    write_chests(root, [f"B/{n}.png" for n in range(10)])
    ingest(listed(root), images)
    assert len(decoded) == 30 + 10
    chest(99).save(root / "A/0.png")
    assert ingest(listed(root), images)[0].image[0] != first.image[0]
    assert len(decoded) == 41
