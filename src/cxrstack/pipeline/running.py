"""`cxrstack run`: settle the settings, write them to params.yaml, and have DVC do the rest."""

import logging
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from cxrstack.config import PARAMS, Config, check, read_params
from cxrstack.data.download import download, refuse_linked_data
from cxrstack.data.sources.listing import list_images
from cxrstack.data.sources.watching import folder_to_watch
from cxrstack.errors import INTERRUPTED, UserError
from cxrstack.files import file_digest, write_text
from cxrstack.pipeline import artifacts
from cxrstack.pipeline.closing import CLOSED_BY_CALLER, show_closing
from cxrstack.pipeline.composing import apply_overrides
from cxrstack.terminal import say

PREVIOUS = artifacts.ROOT / "params.previous.yaml"
HEADER = """\
# What `dvc repro` builds. Edit it by hand, or with `cxrstack run key=value`.
# docs/settings.md describes every setting.
"""


def run(overrides: list[str]) -> None:
    configure(overrides)
    reproduce()
    show_closing()


def configure(overrides: list[str]) -> None:
    """params.yaml is written only once the settings have passed their checks."""
    if not Path("dvc.yaml").is_file():
        raise UserError("There is no dvc.yaml here: run this at the top of a cxrstack repo.")
    refuse_linked_data()
    current = read_params() if PARAMS.exists() else {}
    config = check(apply_overrides(current, overrides), Config)
    if config.data.kaggle:
        download(config.data.kaggle, Path(config.data.path))
    values = config.model_dump(mode="json")
    if Path(config.data.path) == artifacts.PHANTOM:  # which may not be drawn yet
        values["data"]["watched"] = config.data.path
    else:
        values["data"]["watched"] = folder_to_watch(list_images(config.data), config.data)
    for name, model in config.models.items():
        file = model.weights_path
        values["models"][name]["weights_hash"] = (
            file_digest(file) if file and file.is_file() else None
        )
    if values != current:
        if current:  # no hand edit is lost without a word
            write_text(PREVIOUS, PARAMS.read_text("utf-8"))
            say(f"Changing {PARAMS}, whose last version is kept as {PREVIOUS}:")
            say("\n".join(f"  {change}" for change in _changes(current, values)))
        write_text(PARAMS, HEADER + OmegaConf.to_yaml(values))


def reproduce() -> None:
    from dvc.exceptions import DvcException
    from dvc.repo import Repo
    from dvc.stage.exceptions import StageCmdFailedError

    logging.getLogger("dvc").setLevel(logging.WARNING)
    # The stages call `python`, which must be this one.
    os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    os.environ[CLOSED_BY_CALLER] = "1"
    try:
        with Repo() as repo:
            repo.scm_context.quiet = True
            repo.reproduce()
    except DvcException as error:
        if isinstance(error.__cause__, StageCmdFailedError):  # which has said why, unless killed
            status = int(str(error.__cause__).split()[-1])
            if status in (1, INTERRUPTED):
                sys.exit(status)
        raise UserError(f"DVC stopped: {error} {error.__cause__ or ''}") from error


def _changes(old: Any, new: Any, key: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            inner = f"{key}.{name}".lstrip(".")
            if name not in new:
                yield f"{inner}: removed"
            elif name in old:
                yield from _changes(old[name], new[name], inner)
            else:
                yield f"{inner}: {'added' if isinstance(new[name], dict) else new[name]}"
    elif old != new:
        yield f"{key}: {old} → {new}"
