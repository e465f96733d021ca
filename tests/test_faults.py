"""Kills and full disks: the next run ends with the same result."""

import os
import shutil
import subprocess
import time
from contextlib import suppress

import psutil
import pytest
import yaml
from support import wait_until

from cxrstack.files import read_json

ROOMS = 0, 20_000, 1_500_000  # bytes: each lets a run get a little further
RESULTS = "metrics.json", "artifacts/predictions.csv", "artifacts/model/model.json"


def results_of(workspace):
    return [(workspace.path / name).read_bytes() for name in RESULTS]


def test_after_kill_9_the_run_resumes_and_ends_as_an_unbroken_one(finished, tmp_path):
    unbroken, broken = finished.copy(tmp_path / "unbroken"), finished.copy(tmp_path / "broken")
    for workspace in unbroken, broken:
        workspace.edit("epochs: 2\n", "epochs: 25\n")
    shutil.rmtree(unbroken.path / ".cache")  # which loses only time
    whole = unbroken.start("dvc", "repro", "train@other")
    process = broken.start("dvc", "repro", "train@other")
    wait_until(lambda: list(broken.path.glob(".cache/resume/*/state.npz")))
    stages = psutil.Process(process.pid).children(recursive=True)
    process.kill()  # DVC alone: its stage has to notice
    process.finish()
    assert not psutil.wait_procs(stages, timeout=20)[1]

    assert "resuming after epoch" in broken.run("dvc", "repro", "train@other").stderr
    assert whole.finish().returncode == 0
    histories = [
        read_json(each.path / "artifacts/networks/other/training.json")
        for each in (unbroken, broken)
    ]
    assert histories[0] == histories[1]
    client, (run,) = broken.mlflow()
    assert run.info.status == "FINISHED"
    assert [point.step for point in client.get_metric_history(run.info.run_id, "epoch")] == list(
        range(1, 26)
    )
    # Until DVC has stored the network, a kill would have it deleted.
    assert list(broken.path.glob(".cache/resume/*/state.npz"))
    broken.repro("predict@other")
    assert not list(broken.path.glob(".cache/resume/*"))


def running_stage(dvc):
    """The process of the stage's script, and the stage's name without its model's."""
    with suppress(psutil.Error):
        for process in psutil.Process(dvc.pid).children(recursive=True):
            if (words := process.cmdline())[:1] == ["python"] and words[1].startswith("stages/"):
                return process, process.environ()["DVC_STAGE"].partition("@")[0]
    return None, None


def test_kill_9_of_each_stage_as_it_writes(finished, repo):
    shutil.rmtree(repo.path / ".dvc/cache/runs")
    lock = yaml.safe_load((repo.path / "dvc.lock").read_text())
    kept = {name: stage for name, stage in lock["stages"].items() if name.endswith("@resnet18")}
    outputs = {
        name.partition("@")[0]: [repo.path / out["path"] for out in stage["outs"]]
        for name, stage in lock["stages"].items()
        if name not in kept and name != "meta@logistic"
    }
    (repo.path / "dvc.lock").write_text(yaml.safe_dump(lock | {"stages": kept}))
    killed = set()
    while True:
        dvc = repo.start("dvc", "repro")
        while dvc.poll() is None:
            process, name = running_stage(dvc)
            if process and name not in killed and any(map(os.path.exists, outputs[name])):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
                killed.add(name)
            time.sleep(0.02)
        errors = dvc.finish().stderr
        if dvc.returncode == 0:
            break
        assert "exited with -9" in errors or "exited with 137" in errors
    assert len(killed) >= len(outputs) - 3  # a stage may write and end between two looks
    assert results_of(repo) == results_of(finished)
    assert {run.info.status for run in repo.mlflow()[1]} == {"FINISHED"}


def test_a_killed_run_is_not_left_running(repo):
    script = """import time; from cxrstack.tracking.runs import Tracker
with Tracker().run("doomed", "key"):
    print(flush=True); time.sleep(600)"""
    process = repo.start("python", "-c", script)
    process.first_line()
    client, (run,) = repo.mlflow()
    assert run.info.status == "RUNNING"
    process.kill()
    wait_until(lambda: client.get_run(run.info.run_id).info.status == "KILLED")
    process.finish()


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", disk]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("only root can mount a small disk")
    yield disk
    subprocess.run(["umount", "-l", disk], check=True)


def test_a_full_disk(finished, small_disk):
    repo = finished.copy(small_disk / "repo")
    shutil.rmtree(repo.path / ".dvc/cache/runs")
    repo.edit("sample: 300", "sample: 400")  # more than there are, either way
    filler = small_disk / "filler"
    for room in ROOMS:
        filler.unlink(missing_ok=True)
        filler.write_bytes(bytes(shutil.disk_usage(small_disk).free - room))
        assert "Error" in repo.run("cxrstack", "run", status=1).stderr
    filler.unlink()
    repo.run("cxrstack", "run")
    assert results_of(repo) == results_of(finished)
