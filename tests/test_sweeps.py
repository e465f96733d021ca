"""Sweeps on this machine, and what they leave in MLflow."""

import re
import shlex
import sqlite3

import pandas as pd
import pytest
from support import REPO, free_port, wait_until

from cxrstack.errors import UserError
from cxrstack.files import digest, read_json
from cxrstack.pipeline.stage import LOCKS
from cxrstack.sweeps.plan import Plan, label
from cxrstack.sweeps.ranking import Ranking

SWEEP = "cxrstack", "run", "-m"
RATES = "models.other.learning_rate=1e-4,1e-2,1e30", "models.other.optimizer=sgd"


def state_of(workspace):
    files = [*workspace.path.glob("artifacts/**/*.*"), *workspace.path.glob("*.*")]
    return {
        file: file.stat().st_mtime_ns for file in files if file.is_file() and not file.is_symlink()
    }


@pytest.fixture(scope="module")
def swept(finished, tmp_path_factory):
    """Three rates of one network, the last of which diverges. It is killed once, and moved."""
    top = tmp_path_factory.mktemp("swept")
    workspace = finished.copy(top / "repo", with_runs=True)
    before = state_of(workspace)
    stopped = workspace.start(*SWEEP, *RATES)
    wait_until(lambda: list(workspace.path.glob("sweeps/*/0/outcome.json")))
    stopped.kill_tree()
    workspace.output = workspace.run(*SWEEP, *RATES, status=1).stderr
    assert state_of(workspace) == before
    workspace.path = workspace.path.rename(top / "moved")
    return workspace


def test_a_sweep_repeats_nothing_and_a_failed_job_fails_alone(swept):
    assert re.findall(r"(\w+): (?:training on|resuming)", swept.output) == ["other", "other"]
    assert re.search(r"other.lr=1e\+30 failed: other diverged", swept.output)
    (folder,) = swept.path.glob("sweeps/other*")
    ranking = pd.read_csv(folder / "ranking.csv")
    assert set(ranking.settings) == {"other.lr=0.0001", "other.lr=0.01"}
    assert ranking.score.is_monotonic_decreasing
    assert (folder / "ranking.png").exists()
    assert not list(swept.path.glob(".dvc/tmp/workspaces/*/artifacts/scores/test"))


def test_mlflow_nests_a_sweep_and_links_what_was_reused(swept, monkeypatch):
    monkeypatch.chdir(swept.path)
    client, runs = swept.mlflow()
    by_name = {run.info.run_name: run for run in runs}
    assert len(by_name) == len(runs)

    def parent(name):
        return client.get_run(by_name[name].data.tags["mlflow.parentRunId"]).info.run_name

    job = by_name["other.lr=0.01"]
    assert parent("other of other.lr=0.01") == job.info.run_name
    assert parent(job.info.run_name) == "sweep of other.lr"
    assert by_name["other.lr=1e+30"].info.status == "FAILED"
    assert parent("other of other.lr=1e+30") == "other.lr=1e+30"
    assert "RUNNING" not in {run.info.status for run in runs}
    assert not [key for key in job.data.metrics if key.startswith("test")]
    reused = client.get_run(job.data.tags["model.resnet18"])
    assert parent(reused.info.run_name) == "smoke, seed 0, with other, resnet18.epochs=20"
    assert f"{reused.info.run_id}) (reused)" in job.data.tags["mlflow.note.content"]
    assert len(client.get_metric_history(reused.info.run_id, "train_loss")) == 20
    assert len(list(swept.path.glob("mlruns/**/resnet18.keras"))) == 1
    assert reused.data.tags["device"].startswith(("CPU in", "1 ×"))
    for file in filter(lambda file: file.is_file(), swept.path.glob("mlruns/**/*")):
        assert b"patient00" not in file.read_bytes()


def test_a_bare_mlflow_ui_shows_the_sweep_of_a_moved_repo(swept, page):
    runs = {run.info.run_name: run.info for run in swept.mlflow()[1]}
    jobs = [runs[f"other.lr={rate}"] for rate in ("0.0001", "0.01")]
    experiment = jobs[0].experiment_id
    light = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with swept.serving("mlflow", "ui", "--workers", "1", "--port", **light) as address:
        page.set_default_timeout(60_000)
        page.goto(f"{address}/#/experiments/{experiment}/runs")
        page.get_by_text("sweep of other.lr").first.wait_for()
        ids = ",".join(f'"{job.run_id}"' for job in jobs)
        page.goto(
            f'{address}/#/metric?runs=[{ids}]&metric="other.validation_loss"&experiments=["{experiment}"]&plot_metric_keys=["other.validation_loss"]'
        )
        page.locator(".scatterlayer .trace").nth(1).wait_for(state="attached")
        page.goto(f"{address}/#/experiments/{experiment}/runs/{jobs[0].run_id}/artifacts")
        page.get_by_text("plots", exact=True).first.click()
        page.get_by_text("-holdout.png").first.click()
        page.wait_for_function("[...document.images].some(image => image.naturalWidth > 500)")


def test_the_winner_becomes_the_experiment_without_training(swept):
    command = shlex.split(swept.output.splitlines()[-1])
    output = swept.run(*command).stderr
    assert "training" not in output
    (folder,) = swept.path.glob("sweeps/other*")
    best = pd.read_csv(folder / "ranking.csv").score[0]
    assert read_json(swept.path / "metrics.json")["holdout"]["balanced_accuracy"] == pytest.approx(
        best
    )
    swept.run("dvc", "gc", "--workspace", "--force")
    assert len(list(swept.path.glob("mlruns/**/other.keras"))) == 3


def test_two_sweeps_at_once_train_their_common_model_once(repo):
    processes = [
        repo.start(*SWEEP, "models.other.epochs=1", "~meta.mean", *sweep)
        for sweep in (
            ["meta.logistic.penalty=1,10", "hydra/launcher=basic"],
            [
                "meta.logistic.penalty=tag(log,interval(0.1,10))",
                "hydra/sweeper=optuna",
                "hydra.sweeper.n_trials=3",
            ],
        )
    ]
    outputs = "".join(process.finish().stderr for process in processes)
    assert [process.returncode for process in processes] == [0, 0], outputs
    assert outputs.count("training on") == 1
    assert sorted(len(pd.read_csv(file)) for file in repo.path.glob("sweeps/*/ranking.csv")) == [
        2,
        3,
    ]


def test_two_jobs_at_once_fit_their_common_meta_learner_once(repo):
    jobs = "select.by=accuracy,balanced_accuracy", "hydra.launcher.n_jobs=2"
    repo.run(*SWEEP, "meta.logistic.penalty=3", "hydra/launcher=joblib", *jobs)
    workspaces = repo.path.glob(".dvc/tmp/workspaces/[0-9]")
    fitted_here = LOCKS / digest(["stages/meta.py", "logistic"])  # a stage leaves its lock file
    assert sum((workspace / fitted_here).exists() for workspace in workspaces) == 1


def test_runs_of_the_first_release_keep_their_files_when_moved(finished, tmp_path, monkeypatch):
    from cxrstack.tracking.runs import Tracker

    moved = finished.copy(tmp_path / "moved", with_runs=True)
    with sqlite3.connect(moved.path / "mlruns/mlflow.db") as database:
        for table, column in ("experiments", "artifact_location"), ("runs", "artifact_uri"):
            database.execute(f"UPDATE {table} SET {column} = 'file:///old/place/' || {column}")
    monkeypatch.chdir(moved.path)
    client = Tracker().client
    assert all(client.list_artifacts(run.info.run_id, "plots") for run in moved.mlflow()[1])


def test_a_repo_that_an_outer_pipeline_runs_keeps_its_own_runs(finished, tmp_path, monkeypatch):
    from cxrstack.tracking.runs import Tracker

    inner = finished.copy(tmp_path / "inner", with_runs=True)
    monkeypatch.chdir(inner.path)
    monkeypatch.setenv("DVC_ROOT", str(tmp_path))
    assert len(Tracker().named("smoke, seed 0, with other, resnet18.epochs=20")) == 1
    assert not (tmp_path / "mlruns").exists()


def test_seeds_are_taken_together_and_the_winner_keeps_the_current_one():
    scores = {("a", "0"): 0.9, ("a", "1"): 0.92, ("b", "0"): 0.95, ("b", "1"): 0.8}
    same = {"loss": 0.1, "ensemble": "mean", "measure": "accuracy", "data": "hash"}
    outcomes = [
        {"choice": {"x": x, "seed": seed}, "score": s} | same for (x, seed), s in scores.items()
    ]
    ranking = Ranking(outcomes, current_seed=0)
    assert ranking.winner == {"x": "a", "seed": "0"}
    assert ranking.table.loc[0, ["score", "spread"]].tolist() == pytest.approx(
        [0.91, 0.02 / 2**0.5]
    )


def test_a_plan_sweeps_groups_and_paths_and_hides_the_paths(monkeypatch):
    monkeypatch.chdir(REPO)
    plan = Plan.of(["+model@models.x=resnet18,resnet50", "data.path=Jane Roe,b", "~meta.forest"])
    choice = plan.choice(["+swept.k0=resnet18", r"+swept.k1=Jane\ Roe"])
    assert plan.overrides(choice) == [
        "+model@models.x=resnet18",
        "data.path=Jane Roe",
        "~meta.forest",
    ]
    assert re.fullmatch(r"x=resnet18, data.path=\w{6}", label(choice))
    assert Plan.of(["data.path=~/a,~/b"]).swept == ("data.path",)
    assert Plan.of(["sweep=meta-rates"]).within("meta") == "mozart"
    assert Plan.of(["sweep=base-rates", "seed=0,1"]).within("models") == "mobilenet_v3"


@pytest.mark.parametrize("plus", ["+", "++"])
def test_a_plus_before_a_key_changes_nothing_in_a_plan(plus):
    swept = ["meta.logistic.penalty=1,2", "seed=0,1"]
    plan = Plan.of([plus + text for text in [*swept, "hydra/sweeper=basic"]])
    assert plan.first() == Plan.of(swept).first()  # so seeds are averaged, and none wins
    assert plan.within("meta") == "logistic"
    assert plan.option("hydra/sweeper") == "basic"
    with pytest.raises(UserError, match="changes no holdout score"):
        Plan.of([f"{plus}select.sensitivity=0.9,0.95"])


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["seed=1"], "Nothing is swept"),
        (["sweep=rates"], "choose one of base-rates, meta-rates"),
        (["seed=interval(0,1)"], "add hydra/sweeper=optuna"),
        (["seed=range(0,1000000000)"], "1 to 10,000 jobs"),
        (["select.precision=0.9,0.99"], "changes no holdout score"),
        (["sed=0,1"], "did you mean seed"),
        (["seed=0,1", "hydra/launcher=submitit_slurm"], "start `mlflow server`"),
        (["seed=0,1", "hydra/launcher=ray"], "set RAY_ADDRESS"),
    ],
)
def test_a_sweep_that_cannot_work_is_refused_at_once(finished, monkeypatch, overrides, message):
    from cxrstack.sweeps.launching import sweep

    monkeypatch.chdir(finished.path)
    with pytest.raises(UserError, match=re.escape(message) + "|is not installed"):
        sweep(overrides)


def test_no_secret_is_handed_to_a_launcher(repo, monkeypatch):
    from cxrstack.sweeps.workspaces import Workspaces

    monkeypatch.chdir(repo.path)
    monkeypatch.setenv("CXRSTACK_CACHE_GB", "7")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://name:hush@127.0.0.1:5000")
    for name in "HF_TOKEN", "MLFLOW_TRACKING_PASSWORD", "MLFLOW_FLASK_SERVER_SECRET_KEY":
        monkeypatch.setenv(name, "hush")
    with Workspaces.of_this_repo({}, repo.path / "sweeps/own") as workspaces:
        assert workspaces.environment["CXRSTACK_CACHE_GB"] == "7"
        assert "hush" not in repr(workspaces)


def test_ray_is_refused_a_password_in_the_servers_address(finished, monkeypatch):
    from cxrstack.sweeps.launching import sweep

    pytest.importorskip("hydra_plugins.hydra_ray_launcher", reason="the extra `ray` is missing")
    monkeypatch.chdir(finished.path)
    monkeypatch.setenv("RAY_ADDRESS", f"127.0.0.1:{free_port()}")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://name:hush@127.0.0.1:{free_port()}")
    with pytest.raises(UserError, match="holds a password") as refused:
        sweep(["seed=0,1", "hydra/launcher=ray"])
    assert "hush" not in str(refused.value)


def test_class_names_that_mlflow_would_refuse_are_logged_apart(tmp_path, monkeypatch):
    from cxrstack.tracking.runs import Tracker

    monkeypatch.chdir(tmp_path)
    with Tracker().run("long " * 80, "key") as run:
        run.log_settings({"rename": {"<50": "young", ">50": "old", "x" * 300: "long"}})
    stored = run.client.get_run(run.id)
    assert sorted(stored.data.params.values()) == ["long", "old", "young"]
    assert len(stored.info.run_name) == 250
