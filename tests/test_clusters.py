"""The same sweep through each launcher, with real servers on loopback."""

import os
import secrets
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest
from filelock import FileLock
from support import ENVIRONMENT, Process, Workspace, free_port, wait_until

from cxrstack.errors import UserError

SWEEP = "cxrstack", "run", "-m", "~meta.logistic", "models.other.epochs=1,3"
TWO_NODES = """import sys
from ray.cluster_utils import Cluster
node = {"num_cpus": 1, "object_store_memory": 10**8, "node_ip_address": "127.0.0.1"}
cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
cluster.add_node(**node)
print(cluster.address, flush=True)
sys.stdin.read()"""


def ranking_of(workspace):
    (file,) = workspace.path.glob("sweeps/*/ranking.csv")
    return pd.read_csv(file)


def jobs_begun(workspace):
    """At the same time: a job takes the side workspace of one that has ended."""
    return len(list(workspace.path.glob(".dvc/tmp/workspaces/[0-9]/params.yaml")))


@pytest.fixture(scope="module")
def local(finished, tmp_path_factory):
    workspace = finished.copy(tmp_path_factory.mktemp("local") / "repo")
    workspace.run(*SWEEP)
    return workspace


@contextmanager
def two_nodes(home, own_server):
    # Without this file Ray asks cloud providers' addresses who hosts it. And it reports that
    # reporting is off, so that goes to a server of the test's own.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    settings = {
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": own_server,
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # which keeps it on loopback
    }
    models = {"HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))}
    process = Process(
        [sys.executable, "-c", TWO_NODES],
        env=os.environ | ENVIRONMENT | settings | models | {"HOME": str(home)},
        stdin=subprocess.PIPE,
    )
    try:
        yield settings | {"RAY_ADDRESS": process.first_line()}
    finally:
        process.kill_tree()


def test_two_ray_nodes_and_a_tracking_server_give_the_local_result(local, repo, tmp_path):
    pytest.importorskip(
        "hydra_plugins.hydra_ray_launcher", reason="the extra `ray` is not installed"
    )
    server = "mlflow", "server", "--workers", "1", "--backend-store-uri", "sqlite:///server.db"
    light = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with (
        Workspace(tmp_path).serving(*server, "--port", **light) as address,
        two_nodes(tmp_path, address) as cluster,
    ):
        sweep = repo.start(*SWEEP, "hydra/launcher=ray", MLFLOW_TRACKING_URI=address, **cluster)
        wait_until(lambda: sweep.poll() is not None or jobs_begun(repo))
        with FileLock(repo.path / "mlruns/locks/store"):  # no job can end alone
            wait_until(lambda: sweep.poll() is not None or jobs_begun(repo) == 2)
        sweep.check()
        client, runs = repo.mlflow(address)
        trained = [run.info.run_id for run in runs if run.info.run_name.startswith("other of")]
        assert [bool(client.list_artifacts(run, "checkpoints")) for run in trained] == [True] * 2
    pd.testing.assert_frame_equal(ranking_of(repo), ranking_of(local))
    assert jobs_begun(repo) == 2
    assert not (repo.path / "mlruns/mlflow.db").exists()


def test_submitits_local_executor_gives_the_local_result(local):
    pytest.importorskip("submitit", reason="the extra `slurm` is not installed")
    expected = ranking_of(local)
    local.run(*SWEEP, "hydra/launcher=submitit_local")
    assert list(local.path.glob("sweeps/*/.submitit/*"))
    pd.testing.assert_frame_equal(ranking_of(local), expected)


def test_a_node_that_does_not_see_the_repo_says_so(tmp_path):
    from cxrstack.sweeps.job import Job
    from cxrstack.sweeps.workspaces import Workspaces

    elsewhere = Workspaces(tmp_path / "repo", {}, "", tmp_path / "repo/splits", {})
    with pytest.raises(UserError, match="storage that all nodes share"):
        Job(None, elsewhere, tmp_path, "")(None)


def test_a_tracking_server_that_is_down_is_one_sentence(repo):
    server = {"MLFLOW_TRACKING_URI": f"http://127.0.0.1:{free_port()}"}
    refused = repo.run(*SWEEP, status=1, MLFLOW_HTTP_REQUEST_MAX_RETRIES="0", **server)
    assert "check MLFLOW_TRACKING_URI" in refused.stderr
