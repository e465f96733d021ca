"""Labels from folder names: `[wrapper/][site/][train/]<class>[/images][/patient]/file`."""

import os
import re
from collections import defaultdict
from pathlib import Path

import pandas as pd

from cxrstack.data.sources.files import is_image, walk
from cxrstack.data.sources.names import FINDING, plain, split_named
from cxrstack.errors import UserError, some_of

Folders = tuple[str, ...]
CONTAINERS = {"images", "image", "imgs", "img", "png", "dicom"}
PATIENT_FOLDER = re.compile(r"(patient|person|subject|sub|case|pat|pt|p) ?[a-z]?\d+")


def list_folders(root: Path, chosen: set[str]) -> pd.DataFrame:
    """`chosen` has the plain names that the user gave as classes, if any."""
    files = pd.DataFrame({"path": list(walk(root))}, dtype=str)
    images = files.path.map(is_image).astype(bool)
    if not images.any():
        raise UserError(f"{root} holds no images: put each class's files in a folder of its own.")
    parents = files.path.map(os.path.dirname)
    parts = {parent: Path(parent).relative_to(root).parts for parent in parents[images].unique()}
    named = {parent: _telling(folders) for parent, folders in parts.items()}
    classes = _class_names(root, set(named.values()), chosen)
    described = {
        parent: {"split": _split(parts[parent]), **_describe(folders, classes, root)}
        for parent, folders in named.items()
    }
    listing = files.join(
        pd.DataFrame.from_dict(described, "index").reindex(parents).set_axis(files.index)
    )
    if listing.source.nunique() == 1:  # a wrapper folder, which tells nothing
        listing["source"] = ""
    listing["left_out"] = ""
    listing.loc[listing.label == "", "left_out"] = "in no class folder"
    listing.loc[~images, "left_out"] = "not an image format that is read"
    return listing.fillna("")


def _telling(folders: Folders) -> Folders:
    return tuple(
        name for name in folders if not split_named(name) and plain(name) not in CONTAINERS
    )


def _split(folders: Folders) -> str:
    return next(filter(None, map(split_named, reversed(folders))), "")


def _class_names(root: Path, paths: set[Folders], chosen: set[str]) -> set[str]:
    levels: list[dict[str, set[Folders]]] = []  # at each depth: a name, and the folders above it
    for depth in range(max(map(len, paths))):
        levels.append(defaultdict(set))
        for path in sorted(tuple(map(plain, path)) for path in paths if len(path) > depth):
            levels[depth][path[depth]].add(path[:depth])
    branching = [level for level in levels if len(level) > 1]
    for level in branching:
        if chosen & set(level):
            return set(level)
    for level in branching:
        if any(map(FINDING.fullmatch, level)):
            return set(level)
    if not branching or all(map(PATIENT_FOLDER.fullmatch, branching[0])):
        single = [level for level in levels if len(level) == 1]
        if len(branching) < 2:
            return set(single[-1]) if single else set()
        return set(branching[1])
    first, *deeper = branching
    shared = [name for name, above in deeper[0].items() if len(above) > 1] if deeper else []
    if shared and not any(map(PATIENT_FOLDER.fullmatch, shared)):
        raise UserError(
            f"The classes in {root} could be {some_of(first)} or {some_of(shared)}: "
            "name them, as in data.classes=[first,second]."
        )
    return set(first)


def _describe(folders: Folders, classes: set[str], root: Path) -> dict[str, str]:
    patient = next((name for name in folders if PATIENT_FOLDER.fullmatch(plain(name))), "")
    if not classes:
        return {"label": root.resolve().name, "source": "", "patient_folder": patient}
    # The last match: some downloads hold a second copy of themselves beside their classes.
    depth = max((at for at, name in enumerate(folders) if plain(name) in classes), default=None)
    if depth is None:
        return {"label": "", "source": "", "patient_folder": ""}
    above = "/".join(name for name in folders[:depth] if name != patient)
    return {"label": folders[depth], "source": above, "patient_folder": patient}
