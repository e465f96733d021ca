"""The work cache: files keyed by what made them, under a size cap. Deleting it loses only time."""

import os
import shutil
import threading
from contextlib import suppress
from pathlib import Path
from typing import Self

from filelock import FileLock

from cxrstack.errors import UserError
from cxrstack.files import repo_root, write_bytes

DEFAULT_CAP_GB = 30
RESUME = "resume"
EVICTABLE = ("activations", "images")  # resume points are few, and cost hours to make again
TRIM_SHARE = 0.1  # of the cap is freed at a time, since that means listing every entry
DISK_SHARE = 0.8  # of what is free, at most


class WorkCache:
    def __init__(self, root: Path, cap_bytes: int = DEFAULT_CAP_GB * 10**9):
        self.root, self.cap_bytes = root, cap_bytes
        self._room = 0
        self._counting = threading.Lock()

    @classmethod
    def from_environment(cls) -> Self:
        """Where it lies changes no result, so it is no setting that DVC would track."""
        cap = os.environ.get("CXRSTACK_CACHE_GB", str(DEFAULT_CAP_GB))
        if not cap.isdecimal():
            raise UserError(f"CXRSTACK_CACHE_GB is {cap!r}: set it to a whole number of gigabytes.")
        root = repo_root() / os.environ.get("CXRSTACK_CACHE", ".cache")
        return cls(root.absolute(), int(cap) * 10**9)

    def path(self, kind: str, key: str) -> Path:
        return self.root / kind / key

    def lock(self, key: str) -> FileLock:
        return FileLock(self.path("locks", key))

    def has(self, kind: str, key: str) -> bool:
        return self.path(kind, key).exists()

    def holds(self, size: int) -> bool:
        """Whether so many bytes would stay, beside what else a run keeps."""
        self.root.mkdir(parents=True, exist_ok=True)
        return 2 * size <= min(self.cap_bytes, shutil.disk_usage(self.root).free)

    def get(self, kind: str, key: str) -> bytes:
        """Empty on a miss."""
        path = self.path(kind, key)
        try:
            os.utime(path)
            return path.read_bytes()
        except FileNotFoundError:
            return b""

    def put(self, kind: str, key: str, entry: bytes) -> None:
        with self._counting:
            if len(entry) > self._room:
                self._room = self._make_room()
            if len(entry) > self._room:
                return
            self._room -= len(entry)
        write_bytes(self.path(kind, key), entry)

    def discard_resume_point(self, key: str) -> None:
        with self.lock(key):
            shutil.rmtree(self.path(RESUME, key), ignore_errors=True)

    def _make_room(self) -> int:
        """Evict the least recently used entries, and return the bytes that may be written."""
        self.root.mkdir(parents=True, exist_ok=True)
        entries = sorted(self._entries())
        used = sum(size for _, size, _ in entries)
        allowed = min(self.cap_bytes, DISK_SHARE * (used + shutil.disk_usage(self.root).free))
        for _, size, path in entries:
            if used <= (1 - TRIM_SHARE) * allowed:
                break
            with suppress(FileNotFoundError, PermissionError):  # another process got there first
                os.unlink(path)
            used -= size
        return int(TRIM_SHARE * allowed)

    def _entries(self) -> list[tuple[float, int, str]]:
        entries = []
        for folder in filter(Path.is_dir, (self.root / kind for kind in EVICTABLE)):
            for entry in os.scandir(folder):
                with suppress(FileNotFoundError):
                    entries.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
        return entries
