"""Apply Hydra overrides to params.yaml, which every way of running starts from."""

import os
from copy import deepcopy
from pathlib import Path
from typing import Any

import yaml
from hydra import compose, initialize, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, OverrideParseException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from cxrstack.config import check
from cxrstack.data.sources.settings import DataSettings
from cxrstack.errors import UserError
from cxrstack.settings import Settings

CONF = Path("conf")
# What choosing from a group replaces. The rest of params.yaml stays as it is.
GROUP_SECTIONS = {
    "experiment": ("experiment", "split", "models", "meta", "select", "phantom"),
    "data": ("data",),
}
PATH_SETTINGS = ("data.path", "data.images", ".weights")


class OnlyData(Settings):
    data: DataSettings


def apply_overrides(current: dict[str, Any], overrides: list[str]) -> dict[str, Any]:
    """`current` is empty where there is no params.yaml, and the defaults in conf/ then apply."""
    given = {key_of(text): text.partition("=")[2] for text in overrides}
    groups = {name: option_in(name, given[name]) for name in GROUP_SECTIONS if name in given}
    for key in given:
        if key.startswith(("hydra/", "hydra.")) or key == "sweep":
            raise UserError(f"{key} is for sweeps: add -m.")
    values = [text for text in overrides if key_of(text) not in groups]
    with initialize_config_dir(str(CONF.absolute()), version_base="1.3"):
        presets = _compose("config", [f"{name}={option}" for name, option in groups.items()])
        start = deepcopy(current or presets)
        for section in (section for name in groups for section in GROUP_SECTIONS[name]):
            start[section] = presets[section]
        if "experiment" in groups and "seed" in current.get("split", {}):
            start["split"]["seed"] = current["split"]["seed"]
        if "data" not in groups and "data.path" in given:
            path = _override({}, [f"data.path={given['data.path']}"])["data"]["path"]
            if Path(str(path)).resolve() != Path(str(start.get("data", {}).get("path"))).resolve():
                start["data"] = {}  # the last set's classes and columns say nothing of this one
        _clear_replaced(start, given)
        return _override(start, values)


def data_settings(path: Path, overrides: list[str]) -> DataSettings:
    """For a command that reads a data set, and needs no repo."""
    with initialize(version_base="1.3"):
        values = _override({"data": {}}, overrides)
    values["data"]["path"] = str(path)
    return check(values, OnlyData).data


def in_one_line(error: Exception) -> UserError:
    """Hydra's message, without its list of search paths."""
    return UserError(" ".join(str(error).split("Config search path")[0].split()))


def key_of(override: str) -> str:
    """The setting that an override names, without Hydra's `+` or `++`."""
    return override.partition("=")[0].lstrip("+")


def _clear_replaced(start: dict[str, Any], given: dict[str, str]) -> None:
    """Hydra merges a new dict into the old one, and these are meant to take its place."""
    for name in "rename", "draw":
        if f"data.{name}" in given:
            start.get("data", {}).pop(name, None)
    for name, model in start.get("models", {}).items():
        key, old = f"models.{name}.schedule", model.get("schedule", {}).get("name")
        if "name" in given.get(key, "") or given.get(f"{key}.name", old) != old:
            model["schedule"] = {}


def _override(start: dict[str, Any], overrides: list[str]) -> dict[str, Any]:
    ConfigStore.instance().store("params", start)
    return _compose("params", list(map(_as_hydra_reads_it, overrides)))


def option_in(group: str, name: str) -> str:
    options = sorted(file.stem for file in (CONF / group).glob("*.yaml"))
    if name not in options:
        own = ", or give your own images as data.path=" if group == "data" else ""
        raise UserError(f"There is no {group}={name}: choose one of {', '.join(options)}{own}.")
    return name


def _as_hydra_reads_it(text: str) -> str:
    """Quote what Hydra's grammar would trip on, and leave unknown keys to the settings' check."""
    key, equals, value = text.partition("=")
    if not equals and not key.startswith("~"):
        raise UserError(f"{text!r} is no setting: write key=value, as in data.path={text}.")
    if "${" in value:
        raise UserError(f"{key} holds '${{', which DVC would take for a variable: rename it.")
    if value[:1] not in ("'", '"') and value != "null" and key.endswith(PATH_SETTINGS):
        value = QuotedString(os.path.expanduser(value), Quote.single).with_quotes()
    text = f"{'' if key.startswith(('+', '~')) else '++'}{key}{equals}{value}"
    try:
        override = OverridesParser.create().parse_override(text)
    except OverrideParseException as error:
        raise UserError(
            f"Hydra cannot read the value of {key}: put quotes around each name, as in "
            "\"data.classes=['A (old)','B']\"."
        ) from error
    if override.is_sweep_override():
        raise UserError(
            f"{key} has several values: sweep them with -m, or give a list in [brackets]."
        )
    return text


def _compose(name: str, overrides: list[str]) -> dict[str, Any]:
    try:
        return OmegaConf.to_container(compose(name, overrides), resolve=True)  # type: ignore[return-value]
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise in_one_line(error) from error
