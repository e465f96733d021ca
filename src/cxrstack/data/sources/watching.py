"""Make sure that DVC sees an image change.

It watches data.path and data.images. It does not read a label table, or follow a link to a folder.
"""

import os
from pathlib import Path

import pandas as pd

from cxrstack.data.sources.settings import DataSettings
from cxrstack.errors import UserError


def images_folder(listing: pd.DataFrame, data: DataSettings) -> str:
    """The value for data.images: the user's, or else one folder for all that data.path misses."""
    folder = data.images or data.path
    if folder == data.path and (missed := _outside(listing, [data.path])):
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
    if missed := _outside(listing, [data.path, data.images or data.path]):
        raise UserError(
            f"{data.path} leads to images in {missed[0]}, where DVC would not see them change: "
            "set data.images to a folder that holds them all."
        )


def _outside(listing: pd.DataFrame, watched: list[str]) -> list[Path]:
    used = listing[listing.left_out == ""]
    files = filter(os.path.isfile, [*used.path, *filter(None, used["mask"])])
    folders = {Path(folder).resolve() for folder in set(map(os.path.dirname, files))}
    roots = [Path(root).resolve() for root in watched]
    return sorted(folder for folder in folders if not any(map(folder.is_relative_to, roots)))
