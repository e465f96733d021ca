"""Find the file that a row of a table means."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Set
from functools import cached_property
from itertools import takewhile
from pathlib import Path

import pandas as pd

from cxrstack.data.sources.files import is_image, walk
from cxrstack.errors import UserError, some_of


class Locator:
    """Tables hold Windows paths, bare names, names without extension and other letter case."""

    def __init__(self, table: Path, images: Path | None, masks_of: Set[str] = frozenset()):
        """With `masks_of`, it looks for those images' masks, which often share their names."""
        self.table, self.masks_of = table, masks_of
        self.folders = [images, table.parent] if images else [table.parent]

    def locate_all(self, names: pd.Series) -> list[str]:
        """A file that is nowhere keeps its name, and is reported as missing."""
        return [name and self._locate(name.replace("\\", "/"), row) for row, name in names.items()]

    def _locate(self, name: str, row: object) -> str:
        direct = [os.path.normpath(os.path.join(folder, name)) for folder in self.folders]
        for path in direct:
            if os.path.isfile(path) and path not in self.masks_of:
                return path
        written = _folded(os.path.normpath(name)).split("/")
        namesakes = self._by_name.get(written[-1], [])
        shared = [_shared_folders(written, _folded(path).split("/")) for path in namesakes]
        # COVID/1.png is not Normal/1.png: where a folder is written, one at least must agree.
        needed = max(len(written) > 1, *shared, 0)
        matches = [path for path, count in zip(namesakes, shared, strict=True) if count >= needed]
        if len(matches) > 1:
            raise UserError(
                f"Row {row} of {self.table} names {name}, which could be {some_of(matches)}: "
                "write its folder and extension too."
            )
        if not matches and direct[0] in self.masks_of:
            raise UserError(f"Row {row} of {self.table} names an image as a mask: correct it.")
        return matches[0] if matches else direct[0]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        files = map(os.path.normpath, walk(self.folders[0], with_masks=bool(self.masks_of)))
        for path in (path for path in files if is_image(path) and path not in self.masks_of):
            name = _folded(os.path.basename(path))
            for key in {name, os.path.splitext(name)[0]}:
                index[key].append(path)
        return index


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().replace(os.sep, "/")


def _shared_folders(written: list[str], real: list[str]) -> int:
    """A path from another machine shares only its last folders with the file here."""
    return sum(takewhile(bool, map(str.__eq__, written[-2::-1], real[-2::-1])))
