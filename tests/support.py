import os
import shutil
import socket
import subprocess
import sys
import tempfile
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


class Process(subprocess.Popen):
    """It writes to files: a pipe that nobody is reading would stop it when full."""

    def __init__(self, command, **options):
        self.folder = tempfile.TemporaryDirectory()
        self.out, self.err = (Path(self.folder.name, name) for name in ("out", "err"))
        with self.out.open("w") as out, self.err.open("w") as err:
            super().__init__(list(map(str, command)), stdout=out, stderr=err, **options)

    def first_line(self):
        wait_until(lambda: self.poll() is not None or "\n" in self.out.read_text())
        assert self.poll() is None, self.finish()
        return self.out.read_text().splitlines()[0]

    def finish(self):
        self.communicate()
        with self.folder:
            printed = self.out.read_text(), self.err.read_text()
        return subprocess.CompletedProcess(self.args, self.returncode, *printed)

    def check(self, status=0):
        result = self.finish()
        assert result.returncode == status, result.stdout + result.stderr
        assert "Traceback" not in result.stderr, result.stderr
        return result

    def kill_tree(self):
        with suppress(psutil.NoSuchProcess):
            for member in [top := psutil.Process(self.pid), *top.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        self.communicate()
        self.folder.cleanup()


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
        return Process(command, cwd=self.path, env=os.environ | ENVIRONMENT | environment)

    def run(self, *command, status=0, **environment):
        return self.start(*command, **environment).check(status)

    @contextmanager
    def serving(self, *command, **environment):
        """Yields the address of a server, whose command takes a port last."""
        port = free_port()
        process = self.start(*command, port, **environment)
        try:
            wait_until(lambda: process.poll() is not None or _listens(port))
            assert process.poll() is None, process.finish()
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill_tree()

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
