"""Find the image files under a folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from cxrstack.data.images.reading import SUFFIXES, is_dicom
from cxrstack.data.sources.names import plain
from cxrstack.errors import UserError

MAX_DEPTH = 32
MAX_FILES = 2_000_000
LITTER = {"thumbs.db", "desktop.ini", "__macosx", "dicomdir", "$recycle.bin", "@eadir", "icon\r"}
DOCUMENTS = {".txt", ".md", ".csv", ".tsv", ".xls", ".xlsx", ".json", ".xml", ".pdf", ".html"}
MASK_FOLDER = re.compile(r"(.* )?(mask|segmentation)s?")


def walk(root: Path, with_masks: bool = False) -> Iterator[str]:
    """Every file in sorted order, but for litter, documents and folders of masks."""
    for count, path in enumerate(_walk(root, (), with_masks)):
        if count == MAX_FILES:
            raise UserError(f"{root} holds over {MAX_FILES:,} files: give a folder with fewer.")
        yield path


def is_image(path: str) -> bool:
    """By its extension or, since a DICOM file may have none, by its first bytes."""
    if os.path.splitext(path)[1].lower() in SUFFIXES:
        return True
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with open(path, "rb") as file:
        return is_dicom(file)


def _walk(folder: Path, above: tuple[Path, ...], with_masks: bool) -> Iterator[str]:
    if (real := folder.resolve()) in above:  # a link back to a folder that we are in
        return
    if len(above) > MAX_DEPTH:
        raise UserError(f"{folder} is over {MAX_DEPTH} folders deep: give a folder nearer to it.")
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        name = entry.name.lower()
        if name.startswith(".") or name in LITTER:
            continue
        if entry.is_dir():
            if with_masks or not MASK_FOLDER.fullmatch(plain(name)):
                yield from _walk(Path(entry.path), (*above, real), with_masks)
        elif os.path.splitext(name)[1] not in DOCUMENTS:
            yield entry.path
