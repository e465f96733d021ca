import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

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


@dataclass
class Workspace:
    """A real experiment repo. Its code lies outside it, as an installed package's does."""

    path: Path

    @classmethod
    def create(cls, path):
        for name in "conf", "stages":
            shutil.copytree(REPO / name, path / name)
        (path / ".dvc").mkdir()
        for name in "dvc.yaml", ".dvcignore", ".gitignore", ".dvc/config", ".dvc/.gitignore":
            shutil.copy(REPO / name, path / name)
        shutil.copy(REPO / "tests/empty_data.dvc", path / "data.dvc")
        pipeline = (path / "dvc.yaml").read_text()
        (path / "dvc.yaml").write_text(pipeline.replace("src/cxrstack", str(REPO / "src/cxrstack")))
        workspace = cls(path)
        workspace.run("git", "init", "-q")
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
        assert "Traceback" not in errors
        return subprocess.CompletedProcess(command, status, out, errors)

    def commit(self):
        self.run("git", "add", "-A")
        self.run("git", "-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-qm", "t")

    def copy(self, path):
        shutil.copytree(self.path, path, symlinks=True, ignore=shutil.ignore_patterns("mlruns"))
        return Workspace(path)

    def edit(self, old, new):
        text = (self.path / "params.yaml").read_text()
        assert old in text
        (self.path / "params.yaml").write_text(text.replace(old, new, 1))

    def repro(self):
        """The stages that ran."""
        lines = self.run("dvc", "repro").stdout.splitlines()
        return {line.split("'")[1] for line in lines if line.startswith("Running stage")}

    def mlflow(self):
        from cxrstack.tracking import MlflowClient

        client = MlflowClient(f"sqlite:///{self.path}/mlruns/mlflow.db")
        return client, client.search_runs([client.get_experiment_by_name("cxrstack").experiment_id])
