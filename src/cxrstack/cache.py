"""The work cache: files keyed by content, under a size cap. Deleting it loses only time."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from cxrstack.errors import UserError
from cxrstack.files import published

DEFAULT_CAP_GB = 30
EVICTABLE = ("activations", "images")  # resume points are few, and cost hours to make again


@dataclass(frozen=True)
class WorkCache:
    root: Path
    cap_bytes: int = DEFAULT_CAP_GB * 10**9

    @classmethod
    def from_environment(cls) -> "WorkCache":
        """Where it lies changes no result, so it is no setting that DVC would track."""
        cap = os.environ.get("CXRSTACK_CACHE_GB", str(DEFAULT_CAP_GB))
        if not cap.isdecimal():
            raise UserError(f"CXRSTACK_CACHE_GB is {cap!r}: set it to a whole number of gigabytes.")
        return cls(Path(os.environ.get("CXRSTACK_CACHE", ".cache")).absolute(), int(cap) * 10**9)

    def path(self, kind: str, key: str) -> Path:
        return self.root / kind / key

    def lock(self, key: str) -> FileLock:
        return FileLock(self.path("locks", key))

    def allowance(self) -> int:
        """The cap, or less where the disk is nearly full."""
        self.root.mkdir(parents=True, exist_ok=True)
        used = sum(size for _, size, _ in self._entries())
        return min(self.cap_bytes, used + int(0.8 * shutil.disk_usage(self.root).free))

    def open(self, kind: str, key: str, size: int, write: Callable[[BinaryIO], None]) -> BinaryIO:
        """Open an entry, writing it first on a miss. An open entry outlives its eviction."""
        path = self.path(kind, key)
        with self.lock(key):
            if not path.is_file() or path.stat().st_size != size:
                self.trim(room=size)
                with published(path) as draft, draft.open("wb") as file:
                    write(file)
            path.touch()
            return path.open("rb", buffering=0)

    def trim(self, room: int = 0) -> None:
        """Evict the least recently used entries until `room` more bytes fit."""
        entries = sorted(self._entries())
        excess = sum(size for _, size, _ in entries) + room - self.allowance()
        for _, size, path in entries:
            if excess <= 0:
                break
            with suppress(FileNotFoundError, PermissionError):  # another process got there first
                os.unlink(path)
            excess -= size

    def _entries(self) -> list[tuple[float, int, str]]:
        entries = []
        for folder in filter(Path.is_dir, (self.root / kind for kind in EVICTABLE)):
            for entry in os.scandir(folder):
                with suppress(FileNotFoundError):
                    entries.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
        return entries
