"""Content hashes, and writes that are whole or absent."""

import hashlib
import json
import math
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

REPO_VARIABLE = "CXRSTACK_REPO"


def repo_root() -> Path:
    """Where a user's relative paths start, also in a sweep's or `dvc exp`'s side workspace."""
    named = Path(os.environ.get(REPO_VARIABLE) or os.environ.get("DVC_ROOT", ""))
    # A repo that another DVC pipeline runs inherits that one's root, and is no workspace of it.
    return named if Path.cwd().is_relative_to((named / ".dvc/tmp").resolve()) else Path()


def is_new_or_empty(folder: Path) -> bool:
    return not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))


def digest(*parts: object) -> str:
    """A stable hash of JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


@contextmanager
def published(path: Path) -> Iterator[Path]:
    """Yield a draft path, which takes the place of `path` only if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{uuid.uuid4().hex}{path.suffix}")
    try:
        yield draft
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with published(path) as draft:
        draft.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def plain_numbers(value: Any) -> Any:
    """The same dicts and lists with None for NaN, which JSON lacks."""
    if isinstance(value, dict):
        return {key: plain_numbers(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain_numbers, value))
    return None if isinstance(value, float) and math.isnan(value) else value


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def code_digest(*paths: str | Path) -> str:
    """Of Python files and folders: part of a cache key, so that no entry outlives its code."""
    files = [file for path in map(Path, paths) for file in sorted(path.rglob("*.py")) or [path]]
    return digest(*map(file_digest, files))
