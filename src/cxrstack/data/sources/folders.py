"""What folders say of their files: `[site/][train/]<class>[/images][/patient]/file`."""

import os
import re
from collections import defaultdict
from collections.abc import Container, Iterable
from pathlib import Path

import pandas as pd

from cxrstack.data.sources.files import is_image, walk
from cxrstack.data.sources.names import FINDING, NORMAL, plain, split_named
from cxrstack.errors import UserError, some_of

Folders = tuple[str, ...]
Level = dict[str, set[Folders]]  # the plain names at one depth, each with the folders above it
CONTAINERS = {"images", "image", "imgs", "img", "png", "dicom"}
PATIENT = re.compile(r"(patient|person|subject|sub|case|pat|pt|p|pid|id|mrn) ?[a-z]?\d+")
FEWEST_NUMBERED_PATIENTS = 20  # fewer numbered folders are classes, batches or years


def list_folders(root: Path, chosen: set[str]) -> pd.DataFrame:
    """`chosen` has the plain names that the user gave as classes, if any."""
    listing = pd.DataFrame({"path": list(walk(root))}, dtype=str)
    images = listing.path.map(is_image).astype(bool)
    if not images.any():
        raise UserError(f"{root} holds no images: put each class's files in a folder of its own.")
    parents = listing.path[images].map(os.path.dirname)
    hints = folder_hints(parents, str(root), chosen)
    classes = _class_names(root, set(hints.others), chosen)
    labels = {folders: _label(folders, classes, root) for folders in set(hints.others)}
    listing = listing.join(hints[["split", "patient_folder"]])
    listing["label"] = hints.others.map(lambda folders: labels[folders][0])
    sources = hints.others.map(lambda folders: labels[folders][1])
    listing["source"] = sources if sources.nunique() > 1 else ""  # one is a mere wrapper
    listing["left_out"] = ""
    listing.loc[listing.label == "", "left_out"] = "in no class folder"
    listing.loc[~images, "left_out"] = "not an image format that is read"
    return listing.fillna("")


def folder_hints(parents: pd.Series, root: str, classes: Container[str] = ()) -> pd.DataFrame:
    """For each folder under `root`: its `split`, its `patient_folder`, and the `others`."""
    parts = {parent: Path(os.path.relpath(parent, root)).parts for parent in parents.unique()}
    names = {name for folders in parts.values() for name in folders if plain(name) not in classes}
    patients = {name for name in names if PATIENT.fullmatch(plain(name))}
    if len(numbered := set(filter(str.isdecimal, names))) >= FEWEST_NUMBERED_PATIENTS:
        patients |= {name for name in numbered if not _is_numbered_class(name, parts.values())}
    untelling = patients | {
        name for name in names if split_named(name) or plain(name) in CONTAINERS
    }
    hints = {
        parent: (
            next(filter(None, map(split_named, reversed(folders))), ""),
            next((name for name in folders if name in patients), ""),
            tuple(name for name in folders if name not in untelling),
        )
        for parent, folders in parts.items()
    }
    rows = [hints[parent] for parent in parents]
    return pd.DataFrame(rows, parents.index, ["split", "patient_folder", "others"])


def _is_numbered_class(name: str, paths: Iterable[Folders]) -> bool:
    """As the 0 and 1 of `0/<patient>` and `1/<patient>`: one digit, over very many folders."""
    return len(name) == 1 and sum(name in path for path in paths) >= FEWEST_NUMBERED_PATIENTS / 2


def _class_names(root: Path, paths: set[Folders], chosen: set[str]) -> set[str]:
    levels: list[Level] = [defaultdict(set) for _ in range(max(map(len, paths)))]
    for path in sorted(tuple(map(plain, path)) for path in paths):
        for depth, name in enumerate(path):
            levels[depth][name].add(path[:depth])
    branching = [level for level in levels if len(level) > 1]
    if not branching:
        return set(levels[-1]) if levels else set()

    def evidence(level: Level) -> tuple[int, int]:
        return len(chosen & set(level)), sum(bool(FINDING.fullmatch(name)) for name in level)

    likeliest = max(branching, key=evidence)
    second = branching[1] if len(branching) > 1 else {}
    shared = [name for name, above in second.items() if len(above) > 1]
    if shared and evidence(likeliest) == (0, 0):
        raise UserError(
            f"The classes in {root} could be {some_of(likeliest)} or {some_of(shared)}: "
            "name them, as in data.classes=[first,second]."
        )
    return chosen | set(likeliest)


def _label(folders: Folders, classes: set[str], root: Path) -> tuple[str, str]:
    """The deepest folder that is a class, and the folders above it."""
    if not classes:
        return root.resolve().name, ""
    depth = max((at for at, name in enumerate(folders) if plain(name) in classes), default=None)
    if depth is None:
        return "", ""
    for name in folders[depth + 1 :]:
        if NORMAL.fullmatch(plain(name)) and not NORMAL.fullmatch(plain(folders[depth])):
            raise UserError(
                f"{root} has {name} inside {folders[depth]}, and either could be the class: name "
                f"{name} in data.classes, or rename its folder."
            )
    return folders[depth], "/".join(folders[:depth])
