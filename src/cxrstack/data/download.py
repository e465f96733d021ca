"""Bring a Kaggle data set into data/, and keep data.dvc true to that folder."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from omegaconf import OmegaConf

from cxrstack.errors import UserError
from cxrstack.terminal import say

DATA, POINTER = Path("data"), Path("data.dvc")


def download(handle: str, folder: Path) -> None:
    """The folder appears only when it is whole."""
    if folder.exists():
        _refuse_another_set(handle, folder)
        return
    # In their notebooks, kagglehub would mount the set somewhere else.
    os.environ.update(DISABLE_KAGGLE_CACHE="true", DISABLE_COLAB_CACHE="true")
    import kagglehub

    say(f"Downloading {handle} from Kaggle into {folder}. Its own terms of use apply.")
    draft = Path(".cache/downloads") / handle  # outside data/, which is versioned
    try:
        kagglehub.dataset_download(handle, output_dir=str(draft), force_download=True)
    except Exception as error:  # kagglehub, its HTTP client and the disk each raise their own
        raise UserError(
            f"{handle} could not be downloaded from Kaggle ({type(error).__name__}): check the "
            f"connection, or download it yourself and unpack it as {folder}."
        ) from error
    folder.parent.mkdir(parents=True, exist_ok=True)
    beside = folder.with_name(f".{folder.name}.part")  # since the folder may be on another disk
    shutil.rmtree(beside, ignore_errors=True)
    os.replace(shutil.move(draft, beside), folder)


def _refuse_another_set(handle: str, folder: Path) -> None:
    """kagglehub leaves a marker under the owner, the name and the version of what it fetched."""
    markers = folder / ".complete/datasets"
    if markers.is_dir() and not (markers / handle.replace("/versions/", "/")).is_dir():
        raise UserError(
            f"{folder} holds another download than {handle}: set data.path to a new folder."
        )


def refuse_linked_data() -> None:
    if DATA.is_symlink():
        raise UserError(
            f"{DATA} is a link, and `dvc checkout` would delete the files behind it: remove the "
            f"link, and set data.path={DATA.resolve()}."
        )


def start_data_folder() -> None:
    """A fresh data.dvc names an empty folder. `dvc pull` fails until the cache has that too."""
    pointer = OmegaConf.load(POINTER) if POINTER.exists() else None
    if pointer and pointer.outs[0].nfiles == 0 and not DATA.exists():
        DATA.mkdir()
        subprocess.run([sys.executable, "-m", "dvc", "commit", "-q", "-f", POINTER], check=True)
