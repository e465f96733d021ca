"""COVIDx's lists: `patient file label [source]`, where a patient's id may hold a space."""

import os
import re
from pathlib import Path

import pandas as pd

from cxrstack.data.images.reading import SUFFIXES
from cxrstack.data.sources.names import split_named
from cxrstack.data.sources.tables import read_text
from cxrstack.errors import UserError

LIST_NAME = re.compile(r"(train|val|test)(_covidx\w*|_split\w*)?\.txt", re.IGNORECASE)


def lists_at(path: Path) -> list[Path]:
    """The list that `path` is, or the lists that lie in it."""
    if path.is_file():
        return [path] if path.suffix.lower() == ".txt" and _is_list(path) else []
    named = sorted(file for file in path.iterdir() if LIST_NAME.fullmatch(file.name))
    lists = list(filter(_is_list, named))
    if len(set(map(_split_of, lists))) < len(lists):
        raise UserError(
            f"{path} holds the lists of several COVIDx versions: keep one train and one test list "
            "in it, or set data.path to a single list."
        )
    return lists


def read_list(path: Path, with_split: bool) -> pd.DataFrame:
    records = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if record := _parse(line):
            records[number] = record
        elif line.strip():
            raise UserError(f"Row {number} of {path} is not `patient file label`: correct it.")
    table = pd.DataFrame.from_dict(records, "index")
    return table.assign(split=_split_of(path) if with_split else "")


def _split_of(path: Path) -> str:
    name = LIST_NAME.fullmatch(path.name)
    return (name and split_named(name[1])) or ""


def _is_list(path: Path) -> bool:
    return _parse(read_text(path).lstrip().partition("\n")[0]) is not None


def _parse(line: str) -> dict[str, str] | None:
    fields = line.split()
    files = [
        at for at, field in enumerate(fields) if os.path.splitext(field)[1].lower() in SUFFIXES
    ]
    if not files or files[-1] == 0 or len(fields) - files[-1] not in (2, 3):
        return None
    path, label, source = [*fields[files[-1] :], ""][:3]
    return {
        "patient": " ".join(fields[: files[-1]]),
        "path": path,
        "label": label,
        "source": source,
    }
