"""Make sure that DVC sees an image change.

It watches data.path and data.watched. It does not read a label table, or follow a link to a folder.
"""

import os
from contextlib import suppress
from pathlib import Path

import pandas as pd

from cxrstack.data.images.reading import Unreadable
from cxrstack.data.sources.settings import DataSettings
from cxrstack.errors import UserError


def folder_to_watch(listing: pd.DataFrame, data: DataSettings) -> str:
    """One folder for all the files that data.path misses."""
    folder = data.path
    if missed := _outside(listing, data, [data.path]):
        folder = os.path.commonpath(missed)
        folder = folder if os.path.isabs(data.path) else os.path.relpath(folder)
    for watched in data.path, folder:
        if Path.cwd().is_relative_to(Path(watched).resolve()):
            raise UserError(
                f"The folder that holds all the images, {watched}, also holds this repo: put "
                "them in a folder of their own."
            )
    return folder


def refuse_unwatched(listing: pd.DataFrame, data: DataSettings) -> None:
    if missed := _outside(listing, data, [data.path, data.watched or data.path]):
        raise UserError(
            f"{data.path} leads to images in {missed[0]}, where DVC would not see them change: "
            "use `cxrstack run`, or set data.watched to a folder that holds them all."
        )


def _outside(listing: pd.DataFrame, data: DataSettings, watched: list[str]) -> list[Path]:
    used = listing[listing.left_out == ""]
    files = used.path.tolist()
    if data.preparation.lungs != "whole":
        for path, named in zip(used.path, used["mask"], strict=True):
            with suppress(Unreadable):  # which ingesting will report
                files.append(str(data.preparation.mask_for(Path(path), named)))
    parents = set(map(os.path.dirname, filter(os.path.isfile, files)))
    folders, roots = ({Path(path).resolve() for path in paths} for paths in (parents, watched))
    return sorted(folder for folder in folders if not any(map(folder.is_relative_to, roots)))
