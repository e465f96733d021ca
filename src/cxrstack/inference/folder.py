"""The model folder: all that predicting needs, as data. docs/model.md describes the format."""

import shutil
from pathlib import Path
from typing import Literal

from cxrstack.data.images.preparation import Preparation
from cxrstack.errors import UserError
from cxrstack.files import file_digest, read_json, write_json, write_text
from cxrstack.settings import Settings
from cxrstack.stacking.ensemble import DESCRIPTION, STATE, Ensemble

FORMAT = 1
MANIFEST, CARD = "model.json", "README.md"


class Member(Settings):
    fit: Literal["stretch", "pad"]
    precision: Literal["auto", "float32"]


class Manifest(Settings):
    format: int = FORMAT
    classes: list[str]
    synthetic: bool
    preparation: Preparation
    members: dict[str, Member]
    hashes: dict[str, str] = {}

    def files(self) -> list[str]:
        return [DESCRIPTION, STATE, *map(network_file, self.members)]


def network_file(member: str) -> str:
    return f"networks/{member}.keras"


def write_folder(
    folder: Path, manifest: Manifest, ensemble: Ensemble, checkpoints: dict[str, Path], card: str
) -> None:
    """The manifest comes last: a folder without one is not taken for a model."""
    ensemble.save(folder)
    (folder / "networks").mkdir(exist_ok=True)
    for member, checkpoint in checkpoints.items():
        shutil.copyfile(checkpoint, folder / network_file(member))
    write_text(folder / CARD, card)
    hashes = {name: file_digest(folder / name) for name in manifest.files()}
    write_json(folder / MANIFEST, manifest.model_dump() | {"hashes": hashes})


def read_manifest(folder: Path) -> Manifest:
    if not (folder / MANIFEST).is_file():
        raise UserError(
            f"{folder} holds no model: train one with `cxrstack run`, or name one with --model."
        )
    try:
        stored = read_json(folder / MANIFEST)
        if stored["format"] > FORMAT:
            raise UserError(
                f"{folder} is in the newer format {stored['format']}: upgrade cxrstack."
            )
        manifest = Manifest.model_validate(stored)
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(folder / MANIFEST) from error
    for name in manifest.files():
        if not (folder / name).is_file() or file_digest(folder / name) != manifest.hashes.get(name):
            raise _damaged(folder / name)
    return manifest


def _damaged(file: Path) -> UserError:
    return UserError(f"{file} is missing or damaged: copy the model folder again.")
