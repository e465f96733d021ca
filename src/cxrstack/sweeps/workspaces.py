"""Side workspaces: DVC repos without git, which share the real repo's code and caches.

A stage that any of them or the repo has run is in DVC's run cache, and none of them runs it again.
"""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from cxrstack.config import Config, check, read_params
from cxrstack.errors import UserError
from cxrstack.files import REPO_VARIABLE, digest, file_digest, write_json, write_text
from cxrstack.pipeline import artifacts
from cxrstack.pipeline.project import QUIET_DVC
from cxrstack.pipeline.reproducing import opened, reproduce
from cxrstack.pipeline.running import as_written, with_data_ready, write_params
from cxrstack.tracking import SERVER_VARIABLE

SWEEPS = Path("sweeps")
WORKSPACES = Path(".dvc/tmp/workspaces")
LINKED, COPIED = ("src", "stages"), ("dvc.yaml", ".dvcignore")
DATA_STAGES = ("phantom", "ingest", "balance")
DATA_FILES = (artifacts.DATASET, artifacts.SPLIT, artifacts.AUDIT)
SQLITE = "sqlite:///"
PASSED_ON = ("CXRSTACK_", "MLFLOW_", "HF_")
SECRET = re.compile(r"^\w*(TOKEN|PASSWORD|PASSPHRASE|SECRET|KEY)|://[^/]+@")


@dataclass(frozen=True)
class Workspaces:
    """It is sent to wherever a job runs."""

    root: Path
    params: dict[str, Any]
    dvc_cache: str
    splits: Path  # those made for this command, each checked against the images once
    environment: dict[str, str]

    @classmethod
    @contextmanager
    def of_this_repo(cls, params: dict[str, Any], folder: Path) -> Iterator[Self]:
        """`folder` is for the command's results. The same command started twice waits here."""
        root = Path.cwd()
        with opened() as repo:
            dvc_cache = os.path.abspath(repo.cache.local_cache_dir)
        # Secrets stay out: a launcher writes this to disk. Each launcher passes on its own.
        passed = {
            name: value
            for name, value in os.environ.items()
            if name.startswith(PASSED_ON) and not SECRET.search(f"{name}={value}")
        }
        if (store := passed.get(SERVER_VARIABLE, "")).startswith(SQLITE):
            passed[SERVER_VARIABLE] = f"{SQLITE}{root / store.removeprefix(SQLITE)}"
        passed[REPO_VARIABLE] = str(root)
        splits = root / WORKSPACES / f"splits-{folder.name}"
        with FileLock(f"{splits}.lock"):
            for stale in folder, splits:
                shutil.rmtree(stale, ignore_errors=True)
                stale.mkdir(parents=True)
            try:
                yield cls(root, params, dvc_cache, splits, passed)
            finally:
                shutil.rmtree(splits)

    @contextmanager
    def trained(self, config: Config) -> Iterator[Any]:
        """Enter a free workspace that has this experiment's models and meta-learners in it."""
        split = self.split(config)
        with self._free() as folder, self._entered(folder, config) as repo:
            shutil.copytree(split, ".", dirs_exist_ok=True)
            self._train(repo, config)
            for name, learner in config.meta.items():
                # Two jobs that write one entry of DVC's run cache can break it.
                with self._lock(name, dict(learner)):
                    reproduce(repo, f"meta@{name}")
            yield repo

    def split(self, config: Config) -> Path:
        """A folder with the outputs of the data stages: the repo's own, if those are the same."""
        folder = self.splits / _data_key(config, config.split)
        with FileLock(f"{folder}.lock"), chdir(self.root):
            if (folder / artifacts.INGESTED).exists():
                return folder
            if self._repo_has_split(config):
                return _copy_split(folder)
            config = _with_absolute_paths(with_data_ready(config))
            workspace = self.root / WORKSPACES / f"data-{_data_key(config)}"
            with FileLock(f"{workspace}.lock"), self._entered(workspace, config) as repo:
                reproduce(repo, *DATA_STAGES)
                return _copy_split(folder)

    def _repo_has_split(self, config: Config) -> bool:
        with suppress(UserError), opened() as repo:  # it may be in the middle of a run
            own = check(read_params(), Config)  # as DVC reads it now, not as the sweep found it
            same = _data_key(own, own.split) == _data_key(config, config.split)
            return same and not repo.status(list(DATA_STAGES))
        return False

    def _train(self, repo: Any, config: Config) -> None:
        """Of jobs that need one model, the first trains it. The others do what else they can."""
        waiting, data = list(config.models), file_digest(artifacts.DATASET)
        for patience in 0, -1:
            for name in list(waiting):
                lock = self._lock(name, config.models[name].model_dump(), config.seed, data)
                with suppress(Timeout), lock.acquire(patience):
                    reproduce(repo, f"train@{name}", f"predict@{name}")
                    waiting.remove(name)

    def _lock(self, *work: object) -> FileLock:
        return FileLock(self.root / WORKSPACES / "locks" / digest(*work))

    @contextmanager
    def _free(self) -> Iterator[Path]:
        """Workspaces are used again, since most of one job's outputs are the next one's too."""
        with ExitStack() as held:
            for folder in (self.root / WORKSPACES / str(number) for number in count()):
                with suppress(Timeout):
                    held.enter_context(FileLock(f"{folder}.lock", timeout=0))
                    break
            yield folder

    @contextmanager
    def _entered(self, folder: Path, config: Config) -> Iterator[Any]:
        os.environ.update(self.environment)
        write_text(folder / ".dvc/config", f"{QUIET_DVC}    no_scm = true\n")
        with chdir(folder):
            # A killed job's, perhaps on another node, where DVC cannot tell that it has ended.
            Path(".dvc/tmp/rwlock").unlink(missing_ok=True)
            for name in COPIED:
                shutil.copyfile(self.root / name, name)
            for name in (name for name in LINKED if not os.path.islink(name)):
                os.symlink(os.path.relpath(self.root / name), name)
            write_params(as_written(config, self.params))
            artifacts.remove_stale(config)
            with opened(config={"cache": {"dir": self.dvc_cache}}) as repo:
                yield repo


def _data_key(config: Config, *more: object) -> str:
    return digest(config.data.model_dump(exclude={"watched"}), config.phantom, *more)


def _with_absolute_paths(config: Config) -> Config:
    if Path(config.data.path) == artifacts.PHANTOM:  # which a workspace draws for itself
        return config
    paths = {name: getattr(config.data, name) for name in ("path", "images", "watched")}
    absolute = {name: os.path.abspath(path) for name, path in paths.items() if path}
    return config.model_copy(update={"data": config.data.model_copy(update=absolute)})


def _copy_split(folder: Path) -> Path:
    """From the working folder. The table of images comes last, with paths that hold anywhere."""
    for file in DATA_FILES:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / file)
    images = artifacts.ingested(Path.cwd()).to_dict("list")
    write_json(folder / artifacts.INGESTED, {"images": images})
    return folder
