import shutil

import pandas as pd
import pytest
from openpyxl import Workbook
from support import listed, split_of, write_chests

from cxrstack.data.sources import tables
from cxrstack.data.sources.labels import class_order
from cxrstack.data.sources.settings import DataSettings
from cxrstack.errors import UserError


def touch(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def write_xlsx(path, rows):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)


@pytest.mark.parametrize(
    ("layout", "column", "values"),
    [
        ("{label}/{n}.png", "split", [""]),
        ("download/v2/{label}/images/{n}.PNG", "source", [""]),
        ("{split}/{label}/{n}.jpg", "split", ["holdout", "test", "train"]),
        ("wrap/{label}/{split}/{n}.jpg", "split", ["holdout", "test", "train"]),
        ("site{n}/{label}/a.png", "source", ["site0", "site1", "site2"]),
        ("{label}/patient{n}/study1/a.dcm", "patient_folder", ["patient0", "patient1", "patient2"]),
        ("patient{n}/{label}/a.dcm", "patient_folder", ["patient0", "patient1", "patient2"]),
    ],
)
def test_class_folders_at_any_depth(tmp_path, layout, column, values):
    splits = "Train", "val", "test_set"
    names = {
        layout.format(label=label, n=n, split=splits[n]): label
        for label in ("COVID", "Normal")
        for n in range(3)
    }
    touch(tmp_path, names)
    listing = listed(tmp_path)
    assert dict(zip(listing.path, listing.label, strict=True)) == {
        str(tmp_path / name): label for name, label in names.items()
    }
    assert sorted(set(listing[column])) == values


def test_litter_and_masks_are_passed_over_and_all_else_is_named(tmp_path):
    litter = [".DS_Store", "A/._1.png", "A/Thumbs.db", "__MACOSX/A/1.png", "A/masks/1.png", "a.txt"]
    touch(tmp_path, ["A/images/1.png", "B/images/1.png", "cover.png", "B/2.heic", *litter])
    (tmp_path / "A/loop").symlink_to(tmp_path)
    listing = listed(tmp_path)
    assert dict(
        zip(listing.path.str.removeprefix(f"{tmp_path}/"), listing.left_out, strict=True)
    ) == {
        "A/images/1.png": "",
        "B/images/1.png": "",
        "B/2.heic": "not an image format that is read",
        "cover.png": "in no class folder",
    }


def test_two_levels_that_could_be_the_classes(tmp_path):
    touch(tmp_path, [f"{site}/{label}/1.png" for site in "XY" for label in ("mild", "severe")])
    with pytest.raises(UserError, match=r"could be x, y or mild, severe.*data.classes"):
        listed(tmp_path)
    assert set(listed(tmp_path, classes=["mild", "severe"]).source) == {"X", "Y"}


def labels_of(root, names, **settings):
    touch(root, [f"{name}/1.png" for name in names])
    listing = listed(root, **settings)
    labels = dict(zip(listing.path, listing.label.where(listing.left_out == "", ""), strict=True))
    return [labels.get(f"{root}/{name}/1.png") for name in names]


def test_a_wrapper_named_after_a_finding_is_no_class(tmp_path):
    names = ["Pneumonia/Normal", "Pneumonia/Pneumonia", "TB/Normal", "TB/TB"]
    assert labels_of(tmp_path, names) == ["Normal", "Pneumonia", "Normal", "TB"]
    with pytest.raises(UserError, match="Normal inside COVID"):
        labels_of(tmp_path / "b", ["COVID/Normal", "COVID/severe", "TB"])


def test_classes_at_uneven_depth(tmp_path):
    names = ["Normal", "Pneumonia/Bacterial", "Pneumonia/Viral"]
    assert labels_of(tmp_path, names) == ["Normal", "Pneumonia", "Pneumonia"]
    chosen = ["Normal", "Bacterial", "Viral"]
    assert labels_of(tmp_path, names, classes=chosen) == chosen


def test_masks_of_any_kind_are_not_images(tmp_path):
    names = ["A/images", "B/images", "A/infection masks", "B/segmentation", "A_masks"]
    assert labels_of(tmp_path, names) == ["A", "B", None, None, None]


@pytest.mark.parametrize("classes", [("COVID", "Normal"), ("0", "1")])
def test_many_numbered_folders_are_patients(tmp_path, classes):
    names = [f"{classes[n % 2]}/{100 + n}" for n in range(30)]
    assert labels_of(tmp_path, names) == [*classes] * 15
    assert listed(tmp_path).patient_folder.nunique() == 30


@pytest.mark.parametrize(
    "text",
    [
        "path,label\nTraining Images/p1/a.png,A\nTest_Images/p2/b.png,B",
        "file,label,dataset\na,A,train\nb,B,test",
    ],
)
def test_a_tables_split_and_patients_can_lie_elsewhere(tmp_path, text):
    touch(tmp_path, ["Training Images/p1/a.png", "Test_Images/p2/b.png"])
    (tmp_path / "t.csv").write_text(text)
    rows = listed(tmp_path / "t.csv")[["split", "patient_folder", "source"]].to_numpy().tolist()
    assert rows == [["train", "p1", ""], ["test", "p2", ""]]


def test_merged_patient_cells(tmp_path):
    book = Workbook()
    for row in ["path", "label", "patient"], ["a", 1.0, 7], ["b", 0], ["c", 1, 8]:
        book.active.append(row)
    book.active.merge_cells("C2:C3")
    book.save(tmp_path / "t.xlsx")
    assert listed(tmp_path / "t.xlsx").patient.tolist() == ["7", "7", "8"]


def test_labels_as_statistics_programs_save_them(tmp_path):
    (tmp_path / "t.csv").write_text("path,label\na,1.0\nb,1\nc,NA\nd,0.0")
    assert listed(tmp_path / "t.csv").label.tolist() == ["1", "1", "", "0"]


def test_a_mask_is_not_its_namesake_image(tmp_path):
    touch(tmp_path, ["images/1.png", "masks/1.png"])
    (tmp_path / "t.csv").write_text("path,label,mask\n1.png,A,1.png")
    assert listed(tmp_path / "t.csv")["mask"][0] == str(tmp_path / "masks/1.png")


def test_a_finding_in_any_list_or_row_counts(tmp_path):
    (tmp_path / "t.csv").write_text(
        'path,label\na,"Mass, Edema"\nb,Edema;Mass\nc,Edema\nc,Mass\nd,Edema'
    )
    listing = listed(tmp_path / "t.csv", finding="Mass")
    assert listing.label[listing.left_out == ""].tolist() == ["Mass"] * 3 + ["not Mass"]


def test_classes_are_respelt_merged_and_chosen(tmp_path):
    names = ["train/COVID/1", "train/COVID/2", "test/covid /3", "train/Viral_Pneumonia/4"]
    touch(tmp_path, [f"{name}.png" for name in [*names, "train/Bacterial/5", "train/Normal/6"]])
    rename = {"viral pneumonia": "Pneumonia", "Bacterial": "Pneumonia"}
    listing = listed(tmp_path, rename=rename, classes=["COVID", "Pneumonia"])
    assert listing.label[listing.left_out == ""].value_counts().to_dict() == {
        "COVID": 3,
        "Pneumonia": 2,
    }
    with pytest.raises(UserError, match="classes names 'Norml'"):
        listed(tmp_path, classes=["COVID", "Norml"])


@pytest.mark.parametrize(
    "order",
    [
        ["Normal", "COVID"],
        ["Normal", "Pneumonia"],
        ["0", "1"],
        ["Viral Pneumonia", "COVID"],
        ["non-COVID", "COVID"],
        ["No Finding", "Effusion"],
    ],
)
def test_the_positive_class_is_last_whatever_the_alphabet(order):
    assert class_order(pd.Series(order), DataSettings(path="")) == order
    assert class_order(pd.Series(order), DataSettings(path="", positive=order[0])) == order[::-1]


def test_the_positive_class_is_not_guessed():
    with pytest.raises(UserError, match=r"set data.positive to 'A' or to 'B'"):
        class_order(pd.Series(["A", "B"]), DataSettings(path=""))


ROWS = [[f"images/x{n}.png", ["COVID", "Normal"][n % 2], f"p{n // 4}{n % 2}"] for n in range(24)]
CLEAN = "\n".join(map(",".join, [["path", "label", "patient"], *ROWS])) + "\n"
SAVED_AS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n").replace("/", "\\"),
    "another machine": CLEAN.replace("images/", "C:\\Users\\me\\images\\"),
    "upper case": CLEAN.upper(),
    "one label in other case": CLEAN.replace("COVID", "covid ", 1),
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "title": "Chest study, image list\n\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.splitlines()),
    "bare names": CLEAN.replace("images/", "").replace(".png", ""),
    "other headers": CLEAN.replace("path,label,patient", "Image Index,Finding Labels,Patient ID"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root = tmp_path_factory.mktemp("study")
    write_chests(root, [row[0] for row in ROWS])
    (root / "clean.csv").write_text(CLEAN)
    return root


def outcome(table):
    split = split_of(table)
    return split.assign(label=split.label.str.upper())[["path", "label", "group", "split"]]


@pytest.mark.parametrize("form", [*SAVED_AS, "xlsx"])
def test_a_table_as_people_save_it_gives_the_same_split(study, form):
    if form == "xlsx":
        write_xlsx(table := study / "t.xlsx", [["Study"], [], ["path", "label", "patient"], *ROWS])
    else:
        (table := study / "t.csv").write_bytes(SAVED_AS[form].encode())
    pd.testing.assert_frame_equal(outcome(table), outcome(study / "clean.csv"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label,class\na.png,x,y", "columns label, class could be the label"),
        ("path,label\na.png,x,y", "Row 2 .* more cells"),
        ("path,label\n\n,x", "Row 3 .* names no file"),
        ("path,label,split\na.png,x,fold1", "Row 2 .* 'fold1'"),
        ("path,label\n1,x", "Row 2 .* could be .*A/1.png, .*B/1.png"),
        ("path,label\na.png,Edema|Mass", "several findings.*data.finding"),
        ('path,label\na.png,"x\nb.png,y\n', "Row 2 .* quote"),
        ("path,label,patient\na.png,x,1.23E+11", "Row 2 .* rounded"),
        ("scan,label\na.png,x", "data.columns.path"),
        ("path,label\n", "no rows"),
        ("path,label\né.png,x", "not UTF-8"),
    ],
)
def test_an_ambiguous_table_is_named_with_its_row_or_column(tmp_path, text, message):
    touch(tmp_path, ["A/1.png", "B/1.png"])
    (tmp_path / "t.csv").write_bytes(text.encode("cp1252"))
    with pytest.raises(UserError, match=message):
        listed(tmp_path / "t.csv")


def test_a_missing_file_is_not_taken_for_its_namesake_in_another_class(tmp_path):
    touch(tmp_path, ["Normal/1.png"])
    (tmp_path / "t.csv").write_text("path,label\nCOVID/1.png,COVID")
    assert listed(tmp_path / "t.csv").path.tolist() == [str(tmp_path / "COVID/1.png")]


def test_named_columns_one_finding_and_carried_columns(tmp_path):
    (tmp_path / "t.csv").write_text("scan,dx,Age\n007,Effusion|Edema,61\n8,Edema,\n9,,40")
    touch(tmp_path, ["elsewhere/007.png"])
    listing = listed(
        tmp_path / "t.csv",
        images=str(tmp_path / "elsewhere"),
        columns={"path": "scan", "label": "dx"},
        finding="Effusion",
        carry=["age"],
    )
    assert listing.label.tolist() == ["Effusion", "not Effusion", ""]
    assert listing.left_out.tolist() == ["", "", "without a label"]
    assert listing["carried:age"].tolist() == ["61", "", "40"]
    assert listing.path[0] == str(tmp_path / "elsewhere/007.png")


def test_table_limits(tmp_path, monkeypatch):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(tables.MAX_BYTES + 1)
    with pytest.raises(UserError, match="limit of 500 MB"):
        listed(tmp_path / "huge.csv")
    monkeypatch.setattr(tables, "MAX_ROWS", 10)
    (tmp_path / "t.csv").write_text(CLEAN)
    with pytest.raises(UserError, match="limit of 10 rows"):
        listed(tmp_path / "t.csv")


def test_covidx_rows_of_three_four_and_five_fields(tmp_path):
    touch(tmp_path, ["train/a.png", "train/b.jpg", "test/COVID(7).png"])
    (tmp_path / "train_COVIDx2.txt").write_text("1 a.png normal\n2 b.jpg pneumonia rsna\n")
    (tmp_path / "test_COVIDx2.txt").write_text("COVID 7 COVID(7).png COVID-19 sirm\n")
    assert listed(tmp_path)[
        ["path", "patient", "label", "source", "split"]
    ].to_numpy().tolist() == [
        [str(tmp_path / "test/COVID(7).png"), "COVID 7", "COVID-19", "sirm", "test"],
        [str(tmp_path / "train/a.png"), "1", "normal", "", "train"],
        [str(tmp_path / "train/b.jpg"), "2", "pneumonia", "rsna", "train"],
    ]


def test_the_databases_sheets_give_the_source(tmp_path):
    touch(tmp_path, ["Normal/images/Normal-1.png", "COVID/images/COVID-1.png"])
    rows = [["FILE NAME", "URL"], ["NORMAL-1", "https://www.example.org/c/set/data"]]
    write_xlsx(tmp_path / "Normal.metadata.xlsx", rows)
    assert listed(tmp_path).source.tolist() == ["", "example.org/c/set"]


def test_real_layouts(shared, tmp_path):
    kaggle = listed(shared / "kaggle-layout").set_index("label")
    assert list(kaggle.index) == ["COVID", "Lung_Opacity", "Normal", "Viral Pneumonia"]
    assert kaggle.source["Normal"] == "kaggle.com/c/rsna-pneumonia-detection-challenge"
    hannover = listed(shared / "hannover-sample/data.csv")
    assert (hannover.patient.nunique(), hannover.path.str.endswith(".png").sum()) == (8, 23)
    for name, rows in ("2", 231), ("7A", 300), ("9A", 400):
        assert (
            len(listed(shutil.copy(shared / f"covidx-lists/test_COVIDx{name}.txt", tmp_path)))
            == rows
        )
