"""params.yaml as typed, checked settings."""

import difflib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import BaseModel, Field, ValidationError, model_validator

from cxrstack.data.phantom import PhantomSettings
from cxrstack.data.sources.settings import DataSettings
from cxrstack.data.splits.splitting import SplitSettings
from cxrstack.errors import UserError
from cxrstack.evaluation.settings import ReportSettings
from cxrstack.networks.settings import WEIGHTS_SUFFIXES
from cxrstack.settings import Name, Settings
from cxrstack.stacking.ensemble import AnyLearner
from cxrstack.stacking.selection import SelectSettings
from cxrstack.training.settings import ModelSettings

PARAMS = Path("params.yaml")
PRIVATE = ("data.path", "data.images", "data.watched", "split.test_source")


class Config(Settings):
    experiment: Name
    seed: int = Field(ge=0, lt=2**32)
    data: DataSettings
    split: SplitSettings = SplitSettings()
    models: dict[Name, ModelSettings] = Field(min_length=1)
    meta: dict[Name, AnyLearner] = Field(min_length=1)
    select: SelectSettings = SelectSettings()
    report: ReportSettings = ReportSettings()
    phantom: PhantomSettings = PhantomSettings()

    @property
    def members(self) -> dict[str, str]:
        """Each member of the ensemble, and the model that it comes from."""
        return {
            member: name
            for name in sorted(self.models)
            for member in self.models[name].members(name)
        }

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        names = [name.lower() for name in [*self.models, *self.meta]]
        if len(set(names)) < len(names):
            raise ValueError("each model and meta-learner needs a name of its own")
        for name, model in self.models.items():
            if model.size > self.data.preparation.max_side:
                raise ValueError(
                    f"models.{name}.size is more than the images keep: "
                    f"set data.preparation.max_side={model.size}"
                )
        return self


def read_params(path: Path = PARAMS) -> dict[str, Any]:
    """With OmegaConf, because PyYAML takes `1e-5` for a string."""
    if not path.is_file():
        raise UserError(f"There is no {path} here: run this at the top of a cxrstack repo.")
    try:
        values = OmegaConf.to_container(OmegaConf.load(path))
    except (yaml.YAMLError, OmegaConfBaseException, UnicodeDecodeError) as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}.") from error
    if not isinstance(values, dict):
        raise UserError(f"{path} holds no settings: restore it with `git checkout {path}`.")
    return {str(key): value for key, value in values.items()}


def check[Checked: BaseModel](values: dict[str, Any], kind: type[Checked]) -> Checked:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        # A misspelt key also shows as a missing one, and is the better clue.
        problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        raise UserError(_explain(dict(problem), values)) from None


def flattened(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, dict) and value:
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def shareable(settings: dict[str, Any]) -> dict[str, str]:
    """Flat, and without paths: a folder's name can be a patient's."""
    shown = {key: str(value) for key, value in flattened(settings) if key not in PRIVATE}
    return {
        key: Path(value).name if value.endswith(WEIGHTS_SUFFIXES) else value
        for key, value in shown.items()
    }


def short(key: str) -> str:
    """For a run's name, of which MLflow's table shows some sixteen letters."""
    return re.sub(r"^(\w+@)?(models\.|meta\.)?", "", key).replace("learning_rate", "lr")


def _explain(problem: dict[str, Any], values: Any) -> str:
    parts = []
    for at, part in enumerate(problem["loc"], 1):  # pydantic adds steps of its own, such as tags
        if isinstance(values, dict) and part in values:
            values = values[part]
        elif at < len(problem["loc"]):
            continue
        parts.append(str(part))
    setting = ".".join(parts).removesuffix(".[key]")
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        close = difflib.get_close_matches(parts[-1], _field_names(Settings) - {parts[-1]}, 1)
        cure = (
            f"did you mean {close[0]}?" if close else "see docs/settings.md for those that exist."
        )
        return f"There is no setting {setting}: {cure}"
    if problem["type"] == "missing":
        section = ".".join(parts[:-1]) or PARAMS
        return f"{setting} is not set: set it, or correct the spelling of {section}."
    if problem["type"] == "value_error":
        return f"In {setting or PARAMS}, {message}."
    return f"{setting} is {problem['input']!r}: {message[0].lower()}{message[1:]}."


def _field_names(kind: type[BaseModel]) -> set[str]:
    return set(kind.model_fields).union(*map(_field_names, kind.__subclasses__()))
