"""`cxrstack run`: settle the settings, write them to params.yaml, and have DVC do the rest."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from cxrstack.config import PARAMS, Config, check, read_params
from cxrstack.data.download import download, refuse_linked_data
from cxrstack.data.sources.listing import list_images
from cxrstack.data.sources.watching import folder_to_watch
from cxrstack.errors import UserError
from cxrstack.files import file_digest, write_text
from cxrstack.pipeline import artifacts
from cxrstack.pipeline.closing import CLOSED_BY_CALLER, show_closing
from cxrstack.pipeline.composing import apply_overrides
from cxrstack.pipeline.project import link_code
from cxrstack.pipeline.reproducing import StageFailed, opened, reproduce
from cxrstack.terminal import say
from cxrstack.training.settings import ModelSettings

PREVIOUS = artifacts.ROOT / "params.previous.yaml"
HEADER = """\
# What `dvc repro` builds. Edit it by hand, or with `cxrstack run key=value`.
# docs/settings.md describes every setting.
"""


def run(overrides: list[str]) -> None:
    artifacts.remove_stale(configure(overrides))
    os.environ[CLOSED_BY_CALLER] = "1"
    try:
        with opened() as repo:
            reproduce(repo)
    except StageFailed:
        sys.exit(1)
    show_closing()


def current_settings() -> dict[str, Any]:
    """Of the repo that is the working folder, which is made ready to run."""
    if not Path("dvc.yaml").is_file():
        raise UserError("There is no dvc.yaml here: run this at the top of a cxrstack repo.")
    refuse_linked_data()
    link_code()
    return read_params() if PARAMS.exists() else {}


def configure(overrides: list[str]) -> Config:
    """params.yaml is written only once the settings have passed their checks."""
    current = current_settings()
    config = with_data_ready(settled(current, overrides))
    if (values := as_written(config, current)) != current:
        if current:  # no hand edit is lost without a word
            write_text(PREVIOUS, PARAMS.read_text("utf-8"))
            say(f"Changing {PARAMS}, whose last version is kept as {PREVIOUS}:")
            say("\n".join(f"  {change}" for change in _changes(current, values)))
        write_params(values)
    return config


def settled(current: dict[str, Any], overrides: list[str]) -> Config:
    """Checked, and with each weights file pinned by its hash."""
    config = check(apply_overrides(current, overrides), Config)
    models = {
        name: model.model_copy(
            update={"weights_hash": file_digest(file) if file and file.is_file() else None}
        )
        for name, model in config.models.items()
        for file in [model.weights_path]
    }
    return config.model_copy(update={"models": models})


def with_data_ready(config: Config) -> Config:
    """Downloaded, and with the folder that DVC must watch."""
    data, watched = config.data, config.data.path
    if data.kaggle:
        download(data.kaggle, Path(data.path))
    if Path(data.path) != artifacts.PHANTOM:  # which may not be drawn yet
        watched = folder_to_watch(list_images(data), data)
    return config.model_copy(update={"data": data.model_copy(update={"watched": watched})})


def as_written(config: Config, current: dict[str, Any]) -> dict[str, Any]:
    """With each unchanged model as it stands in `current`, where defaults may be left out.

    DVC compares settings as they are written, and would train a respelt model again.
    """
    values = config.model_dump(mode="json")
    for name, model in config.models.items():
        with suppress(UserError, KeyError, TypeError):
            if check(written := current["models"][name], ModelSettings) == model:
                values["models"][name] = written
    return values


def write_params(values: dict[str, Any]) -> None:
    write_text(PARAMS, HEADER + OmegaConf.to_yaml(values))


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
