import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import psutil

from cxrstack.config import Config, check
from cxrstack.data.images.store import ImageStore
from cxrstack.data.ingest import ingest
from cxrstack.data.phantom import PhantomSettings, draw
from cxrstack.data.sources.listing import list_images
from cxrstack.data.sources.settings import DataSettings
from cxrstack.data.splits.balancing import balance, group
from cxrstack.data.splits.splitting import SplitSettings
from cxrstack.files import digest
from cxrstack.pipeline.composing import apply_overrides
from cxrstack.pipeline.project import create

REPO = Path(__file__).resolve().parents[1]
SHARED = REPO.parent / "shared/data"
ENVIRONMENT = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def chest(patient=0, size=96, label="Normal"):
    return draw(PhantomSettings(size=size), label, patient).image


def write_chests(root, names):
    """A different patient in each file."""
    for number, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        chest(number).save(root / name)


def listed(path, **settings):
    return list_images(DataSettings(path=str(path), **settings))


def grouped(path, **settings):
    data = DataSettings(path=str(path), **settings)
    images, thumbnails = ingest(list_images(data), ImageStore(data.preparation), data.patients)
    return group(images, thumbnails), thumbnails


def split_of(path, split=None, **settings):
    data = DataSettings(path=str(path), **settings)
    return balance(grouped(path, **settings)[0], data, SplitSettings(**split or {}))


def table_of(counts):
    """A grouped table of unrelated images, without the images."""
    labels = [label for label, count in counts.items() for _ in range(count)]
    hashes = [digest(label, at) for label, count in counts.items() for at in range(count)]
    ids = dict.fromkeys(["path", "pixel_hash", "image", "twins", "group"], hashes)
    return pd.DataFrame({"label": labels, **ids, "patient": "", "split": "", "left_out": ""})


def composed(*overrides, current=None):
    before = Path.cwd()
    os.chdir(REPO)
    try:
        return check(apply_overrides(current or {}, list(overrides)), Config)
    finally:
        os.chdir(before)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def kill_tree(process):
    with suppress(psutil.NoSuchProcess):
        for member in [top := psutil.Process(process.pid), *top.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.communicate()


@dataclass
class Workspace:
    """A real experiment repo. As `cxrstack init` makes it."""

    path: Path

    @classmethod
    def create(cls, path):
        create(path)
        workspace = cls(path)
        workspace.commit()
        return workspace

    def start(self, *command, **environment):
        return subprocess.Popen(
            list(map(str, command)),
            cwd=self.path,
            env=os.environ | ENVIRONMENT | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, *command, status=0, **environment):
        process = self.start(*command, **environment)
        out, errors = process.communicate()
        assert process.returncode == status, out + errors
        assert "Traceback" not in errors, errors
        return subprocess.CompletedProcess(command, status, out, errors)

    @contextmanager
    def serving(self, *command, **environment):
        """Yields the address of a server, whose command takes a port last."""
        port = free_port()
        process = self.start(*command, port, **environment)
        try:
            wait_until(lambda: process.poll() is not None or _listens(port))
            assert process.poll() is None, process.communicate()
            yield f"http://127.0.0.1:{port}"
        finally:
            kill_tree(process)

    def commit(self):
        self.run("git", "add", "-A")
        self.run("git", "-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-qm", "t")

    def copy(self, path, with_runs=False):
        """Without its MLflow runs, unless they are asked for."""
        left = shutil.ignore_patterns(*[] if with_runs else ["mlruns"], "lock", "rwlock*")
        shutil.copytree(self.path, path, symlinks=True, ignore=left)
        return Workspace(path)

    def edit(self, old, new):
        text = (self.path / "params.yaml").read_text()
        assert old in text
        (self.path / "params.yaml").write_text(text.replace(old, new, 1))

    def repro(self, *targets):
        """The stages that ran."""
        lines = self.run("dvc", "repro", *targets).stdout.splitlines()
        return {line.split("'")[1] for line in lines if line.startswith("Running stage")}

    def mlflow(self, server=None):
        from cxrstack.tracking.store import MlflowClient

        client = MlflowClient(server or f"sqlite:///{self.path}/mlruns/mlflow.db")
        return client, client.search_runs([client.get_experiment_by_name("cxrstack").experiment_id])
