"""Open every listed image once, and describe the data set in one table."""

import os
from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import Path

import numpy as np
import pandas as pd

from cxrstack.data.images.framing import Pixels
from cxrstack.data.images.preparation import MASK_FOLDERS
from cxrstack.data.images.reading import Unreadable
from cxrstack.data.images.store import THUMBNAIL_SIDE, Facts, ImageStore
from cxrstack.data.sources.names import patient_key
from cxrstack.data.sources.settings import PATIENT_IDS, PatientIds
from cxrstack.errors import UserError, some_of
from cxrstack.files import digest, file_digest
from cxrstack.parallel import in_threads, prefetch
from cxrstack.terminal import progress

UNREADABLE = "unreadable: "


def ingest(
    listing: pd.DataFrame, store: ImageStore, patients: Sequence[PatientIds] = PATIENT_IDS
) -> tuple[pd.DataFrame, Pixels]:
    """The listing with each image's facts, and a thumbnail for each of its rows."""
    rows = np.flatnonzero(listing.left_out == "")
    paths, masks = listing.path.tolist(), listing["mask"].tolist()
    thumbnails = np.zeros((len(listing), THUMBNAIL_SIDE, THUMBNAIL_SIDE), np.uint8)

    def read(row: int) -> dict[str, object]:
        try:
            stored = store.load(paths[row], masks[row])
        except Unreadable as error:
            return {"left_out": f"{UNREADABLE}{error}"}
        thumbnails[row] = stored.thumbnail
        return {name: str(value) for name, value in asdict(stored.facts).items()}

    records = list(progress(in_threads(read, rows.tolist()), "Reading images", len(rows)))
    names = [*(field.name for field in fields(Facts)), "left_out"]
    facts = pd.DataFrame(records, rows, names, dtype=str).reindex(listing.index).fillna("")
    ids = {"table": listing.patient, "header": facts.patient, "folder": listing.patient_folder}
    facts["patient"] = ""
    for origin in patients:  # the first that has one
        facts["patient"] = facts.patient.where(facts.patient != "", ids[origin].map(patient_key))
    facts["left_out"] += listing.left_out
    return listing.assign(**facts), thumbnails


def masks_digest(images: pd.DataFrame) -> str:
    """Changes with any lung mask, which the report uses even where training does not."""
    tops = {Path(folder).parent for folder in set(images.path.map(os.path.dirname))}
    beside = (file for top in tops for name in MASK_FOLDERS for file in (top / name).glob("*"))
    files = filter(Path.is_file, {*beside, *map(Path, set(images["mask"]))})
    return digest(sorted(prefetch(file_digest, files)))


def refuse_unreadable(images: pd.DataFrame) -> None:
    broken = images[images.left_out.str.startswith(UNREADABLE)]
    if (
        len(broken)
        and (images.pixel_hash == "").all()
        and broken.left_out.str.endswith("missing").all()
    ):
        raise UserError(
            f"None of the listed files is there, not even {broken.path.iloc[0]}: set data.images "
            "to their folder."
        )
    if len(broken):
        named = broken.path + " (" + broken.left_out.str.removeprefix(UNREADABLE) + ")"
        raise UserError(
            f"{len(broken):,} of the images cannot be read, {some_of(named, 3)}: replace or "
            "remove them, or set data.unreadable=skip."
        )
