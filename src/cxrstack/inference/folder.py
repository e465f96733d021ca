"""The model folder: all that predicting needs, as data. docs/model.md describes the format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field
from safetensors import SafetensorError

from cxrstack.data.images.framing import Framing
from cxrstack.data.images.preparation import Preparation
from cxrstack.errors import UserError
from cxrstack.files import file_digest, read_json, write_bytes, write_json, write_text
from cxrstack.inference.familiarity import Familiarity
from cxrstack.networks.precision import Precision
from cxrstack.settings import Settings
from cxrstack.stacking.ensemble import DESCRIPTION, STATE, Ensemble

FORMAT = 2
MANIFEST, CARD = "model.json", "README.md"
FAMILIARITY, LEARNT = "familiar.safetensors", "learnt.txt"
LEARNT_DIGITS = 16


class Member(Settings):
    fit: Framing
    precision: Precision


class Manifest(Settings):
    format: int = FORMAT
    classes: list[str] = Field(min_length=2)
    synthetic: bool
    preparation: Preparation
    members: dict[Annotated[str, Field(pattern=r"^\w[\w.-]*$")], Member]
    threshold: float | None = Field(default=None, ge=0, le=1)
    hashes: dict[str, str] = {}

    def network_file(self, member: str) -> str:
        return f"networks/{member}.{'keras' if self.format == 1 else 'onnx'}"

    def files(self) -> list[str]:
        added = [FAMILIARITY, LEARNT] if self.format > 1 else []
        return [DESCRIPTION, STATE, *map(self.network_file, self.members), *added]


@dataclass(frozen=True)
class Model:
    manifest: Manifest
    graphs: dict[str, bytes]
    ensemble: Ensemble
    familiarity: Familiarity | None = None
    learnt: frozenset[str] = frozenset()  # the start of the hash of each image that it learnt from

    def save(self, folder: Path, card: str) -> None:
        """The manifest comes last: a folder without one is not taken for a model."""
        assert self.familiarity
        self.ensemble.save(folder)
        self.familiarity.save(folder / FAMILIARITY)
        for member, graph in self.graphs.items():
            write_bytes(folder / self.manifest.network_file(member), graph)
        write_text(folder / LEARNT, "".join(f"{key}\n" for key in sorted(self.learnt)))
        write_text(folder / CARD, card)
        hashes = {name: file_digest(folder / name) for name in self.manifest.files()}
        write_json(folder / MANIFEST, self.manifest.model_dump() | {"hashes": hashes})

    @classmethod
    def load(cls, folder: Path) -> Self:
        manifest = read_manifest(folder)
        files = {member: folder / manifest.network_file(member) for member in manifest.members}
        try:
            ensemble = Ensemble.load(folder)
            if set(ensemble.members) != set(files):
                raise _damaged(folder / MANIFEST)
            if manifest.format == 1:
                return cls(manifest, {m: _from_keras(file) for m, file in files.items()}, ensemble)
            graphs = {member: file.read_bytes() for member, file in files.items()}
            learnt = frozenset((folder / LEARNT).read_text().split())
            return cls(manifest, graphs, ensemble, Familiarity.load(folder / FAMILIARITY), learnt)
        except (ValueError, TypeError, KeyError, SafetensorError) as error:
            raise foreign(folder) from error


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


def foreign(folder: Path) -> UserError:
    return UserError(
        f"{folder} holds a network or a learner that this cxrstack did not write: open it with "
        "the one that did, or train it again."
    )


def _from_keras(file: Path) -> bytes:
    """Safe mode refuses a layer that holds code."""
    from cxrstack.networks.exporting import export_network
    from cxrstack.networks.runtime import keras

    return export_network(keras.saving.load_model(file, compile=False, safe_mode=True))


def _damaged(file: Path) -> UserError:
    return UserError(f"{file} is missing or damaged: copy the model folder again.")
