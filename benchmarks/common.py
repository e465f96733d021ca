"""What the benchmarks share: a workspace of their own, and a timed process."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

REPO = Path(__file__).resolve().parents[1]
CXRSTACK = str(Path(sys.executable).with_name("cxrstack"))


@dataclass(frozen=True)
class Cost:
    seconds: float
    gibibytes: float  # the peak of the process and its children together

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gibibytes:.2f} GiB"


def workspace(folder: Path) -> Path:
    """A new clone of the last commit, with no cache."""
    if folder.exists():
        sys.exit(f"{folder} exists: give a new folder.")
    os.environ.pop("CXRSTACK_CACHE", None)
    subprocess.run(["git", "clone", "-q", REPO, folder], check=True)
    shutil.rmtree(folder / "benchmarks")
    return folder


def in_new_process(work: Callable, *arguments):
    """Keras's memory grows when one process builds several models."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def measure(command: list[str], folder: Path = REPO, output: Path | None = None) -> Cost:
    started, peak = time.monotonic(), 0
    with open(output or sys.stderr.fileno(), "w", closefd=bool(output)) as sink:
        process = psutil.Popen(command, cwd=folder, stdout=sink)
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.01 if time.monotonic() - started < 5 else 0.2)
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed.")
    return Cost(time.monotonic() - started, peak / 2**30)
