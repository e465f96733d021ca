"""List a data set, in whichever form it comes, without opening an image."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from cxrstack.data.sources import covidx
from cxrstack.data.sources.folders import folder_hints, list_folders
from cxrstack.data.sources.labels import apply_labels
from cxrstack.data.sources.locating import Locator
from cxrstack.data.sources.names import NOT_AVAILABLE, plain, split_named
from cxrstack.data.sources.radiography import sources_from_sheets
from cxrstack.data.sources.settings import DataSettings
from cxrstack.data.sources.tables import read_table
from cxrstack.errors import UserError

# `left_out` says why a row is not used. It is empty for one that is.
COLUMNS = ["path", "label", "patient", "patient_folder", "source", "split", "mask", "left_out"]
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm")
UNLABELLED = "unlabelled"


def list_images(settings: DataSettings) -> pd.DataFrame:
    path = Path(settings.path)
    if not path.exists():
        raise UserError(f"{path} does not exist: set data.path to a folder or a label table.")
    if lists := covidx.lists_at(path):
        # A list given alone is the whole data set, and is split like any other.
        tables = [_located(covidx.read_list(each, path.is_dir()), each, settings) for each in lists]
        listing = pd.concat(tables)
    elif path.is_dir():
        chosen = set(map(plain, [*(settings.classes or ()), *settings.rename]))
        listing = list_folders(path, chosen)
        listing["source"] = sources_from_sheets(path, listing.path).fillna(listing.source)
    elif path.suffix.lower() in TABLE_SUFFIXES:
        listing = _located(read_table(path, settings), path, settings)
    else:
        raise UserError(f"{path} is no folder, CSV or xlsx file: set data.path to one of those.")
    carried = [name for name in listing if name not in COLUMNS]
    if len(carried) < len(set(settings.carry)):
        raise UserError(f"{path} has no columns to carry: give a label table, or data.carry=[].")
    listing = listing.reindex(columns=COLUMNS + carried, fill_value="").reset_index(drop=True)
    listing["source"] = listing.source.groupby(listing.source.map(plain)).transform("first")
    listing = apply_labels(listing, settings)
    repeated = listing.duplicated(["path", "label", "split", "patient", "left_out"])
    listing.loc[repeated & (listing.left_out == ""), "left_out"] = "listed twice"
    return listing


def _located(table: pd.DataFrame, file: Path, settings: DataSettings) -> pd.DataFrame:
    images = Path(settings.images) if settings.images else None
    if images and not images.is_dir():
        raise UserError(f"{images} is no folder: set data.images to the folder of the images.")
    if (table.path == "").any():
        row = table.index[table.path == ""][0]
        raise UserError(f"Row {row} of {file} names no file: fill it in, or delete the row.")
    table["path"] = Locator(file, images).locate_all(table.path)
    if "mask" in table:
        table["mask"] = Locator(file, images, set(table.path)).locate_all(table["mask"])
    parents = table.path.map(os.path.abspath).map(os.path.dirname)
    hints = folder_hints(parents, os.path.commonpath(list(parents.unique())))
    table["patient_folder"] = hints.patient_folder
    if "split" not in table:  # it may be in a column called `dataset`, or in the paths
        as_source = "source" in table and table.source.map(split_named).notna().all()
        table["split"] = table.pop("source") if as_source else hints.split
    if "patient" in table and (rounded := table.patient.str.fullmatch(r"\d[.,]\d+[Ee]\+\d+")).any():
        row = table.index[rounded][0]
        raise UserError(
            f"Row {row} of {file} has the patient {table.patient[row]}, a number that a "
            "spreadsheet has rounded: export that column as text."
        )
    if "label" not in table:
        table["label"] = UNLABELLED
    splits = table.split.map(lambda name: name and split_named(name))
    if splits.isna().any():
        row = table.index[splits.isna()][0]
        raise UserError(
            f"Row {row} of {file} has the split {table.split[row]!r}: write train, val or test, "
            "or leave the cell empty."
        )
    reasons = np.where(table.label.map(plain).isin(NOT_AVAILABLE), "without a label", "")
    return table.assign(split=splits, left_out=reasons)
