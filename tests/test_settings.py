import re
import subprocess
import sys

import pytest
import yaml
from support import REPO, composed

from cxrstack.config import Config, check, flattened, read_params
from cxrstack.errors import UserError

CURRENT = composed("data.path=mine", "data.positive=B", "seed=3", "split.seed=4").model_dump(
    mode="json"
)


def test_a_preset_replaces_the_models_and_keeps_the_data_and_seeds():
    config = composed("experiment=smoke", current=CURRENT)
    assert (list(config.models), list(config.meta)) == (["resnet18"], ["mean", "logistic"])
    assert (config.data.path, config.data.positive, config.seed, config.split.seed) == (
        "mine",
        "B",
        3,
        4,
    )


def test_a_new_path_starts_from_plain_data_settings():
    kaggle = composed("data=radiography").model_dump(mode="json")
    data = composed("data.path=other", current=kaggle).data
    assert (data.kaggle, data.classes) == (None, None)
    home = composed("data.path=~/x", "data.positive=B").model_dump(mode="json")
    for same in "~/x", "~/x/", f"'{home['data']['path']}'":
        assert composed(f"data.path={same}", current=home).data.positive == "B"


@pytest.mark.parametrize("prefix", ["+", "++"])
@pytest.mark.parametrize(
    "override", ["data.path=other", "experiment=smoke", "models.mobilenet_v3.schedule.name=plateau"]
)
def test_hydras_plus_signs_change_nothing(prefix, override):
    current = composed("data=radiography").model_dump(mode="json")
    assert composed(prefix + override, current=current) == composed(override, current=current)


def test_a_new_renaming_replaces_the_old():
    renamed = composed("data.rename={A:B}").model_dump(mode="json")
    assert composed("data.rename={C:D}", current=renamed).data.rename == {"C": "D"}
    assert composed("data.rename={}", current=renamed).data.rename == {}


@pytest.mark.parametrize("path", ["a b/c (1)", "a,b", "x=y", "Röntgen", "it's", "2024", "D:\\x\\"])
def test_a_path_stays_text(path):
    assert composed(f"data.path={path}").data.path == path


def test_models_are_added_removed_and_given_snapshots():
    config = composed(
        "+model@models.extra=resnet18",
        "~models.mobilenet_v3",
        "models.extra.keep=snapshots",
        "models.extra.schedule={name:restarts,cycles:2}",
        "models.extra.learning_rate=1e-5",
        current=CURRENT,
    )
    assert list(config.members) == ["extra.snapshot1", "extra.snapshot2", "mobilenet_v2"]
    assert config.models["extra"].learning_rate == 1e-5
    changed = composed("models.mobilenet_v3.schedule.name=plateau", current=CURRENT)
    assert changed.models["mobilenet_v3"].schedule.patience == 5


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("sed=1", "There is no setting sed: did you mean seed?"),
        ("data.pth=x", "no setting data.pth: did you mean path?"),
        (
            "models.mobilenet_v3.epoch=2",
            "no setting models.mobilenet_v3.epoch: did you mean epochs?",
        ),
        ("meta.forest.tres=2", "no setting meta.forest.tres: did you mean trees?"),
        (
            "models.mobilenet_v3.schedule.warmup=0",
            "models.mobilenet_v3.schedule.warmup: did you mean warm_up?",
        ),
        ("models.resnet5.epochs=2", "correct the spelling of models.resnet5"),
        ("models.mobilenet_v3.epochs=0", "models.mobilenet_v3.epochs is 0"),
        ("models.mobilenet_v3.backbone=resnet51", "use one of densenet121"),
        ("models.mobilenet_v3.size=512", "set data.preparation.max_side=512"),
        ("meta.mean.learner=svm", "In meta.mean, learner must be one of forest"),
        ("experiment=mozzart", "choose one of best, fast, mozart"),
        ("split.test=0.9", "must add up to less than 1"),
        ("seed=1,2", "seed has several values"),
        ("seed", "write key=value"),
        ("data.path=${oc.env:HOME}", "DVC would take for a variable"),
    ],
)
def test_a_wrong_setting_gets_one_sentence(override, message):
    with pytest.raises(UserError, match=re.escape(message)) as raised:
        composed(override, current=CURRENT)
    assert "\n" not in str(raised.value)


def test_a_hand_written_model_keeps_its_spelling_until_it_changes():
    from cxrstack.pipeline.running import as_written

    current = CURRENT | {"models": {"own": {"backbone": "resnet18"}}}
    assert as_written(composed("seed=9", current=current), current)["models"] == current["models"]
    changed = as_written(composed("models.own.epochs=3", current=current), current)
    assert changed["models"]["own"]["epochs"] == 3


def test_a_hand_written_rate_is_a_number(tmp_path):
    (tmp_path / "params.yaml").write_text("rate: 1e-5")
    assert read_params(tmp_path / "params.yaml") == {"rate": 1e-5}


def test_the_committed_params_are_the_defaults():
    text = subprocess.run(["git", "show", "HEAD:params.yaml"], cwd=REPO, capture_output=True).stdout
    committed = check(yaml.safe_load(text or (REPO / "params.yaml").read_text()), Config)
    if committed.data.path != "artifacts/phantom":
        pytest.skip("this repo holds an experiment of its own")
    assert committed == composed("data.watched=artifacts/phantom")


def test_the_docs_describe_every_setting():
    docs = (REPO / "docs/settings.md").read_text()
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", docs))))
    for experiment in "fast", "mozart", "snapshot-covidx":
        settings = composed(f"experiment={experiment}").model_dump(mode="json")
        assert {key.split(".")[-1] for key, _ in flattened(settings)} <= words


STAGES = {
    name: stage.get("do", stage)
    for name, stage in yaml.safe_load((REPO / "dvc.yaml").read_text())["stages"].items()
}


def code_of(stage):
    return [
        dep.removeprefix("${code}/") for dep in STAGES[stage]["deps"] if dep.startswith("${code}")
    ]


def test_a_stage_depends_on_its_own_code_and_not_on_a_later_stages():
    for name, stage in STAGES.items():
        script = stage["cmd"].split()[1]
        assert script in stage["deps"]
        assert all((REPO / "src/cxrstack" / dep).exists() for dep in code_of(name))
    for name in "ingest", "balance", "train", "predict", "meta", "select", "test":
        assert not [dep for dep in code_of(name) if dep.startswith(("evaluation", "inference"))]
    assert not [dep for dep in code_of("train") if dep.startswith(("stacking", "data/audit"))]


def test_reading_the_settings_imports_nothing_slow():
    script = """import sys, cxrstack.pipeline.running, cxrstack.pipeline.stage
assert not {"tensorflow", "keras", "mlflow", "sklearn", "matplotlib"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True)
