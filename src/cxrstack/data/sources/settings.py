"""Where the images are, and what their labels mean."""

from typing import Literal, get_args

from pydantic import PositiveInt

from cxrstack.data.images.preparation import Preparation
from cxrstack.settings import Settings

PatientIds = Literal["table", "header", "folder"]
PATIENT_IDS: tuple[PatientIds, ...] = get_args(PatientIds)


class Columns(Settings):
    """A label table's columns, where their names are not among the common ones."""

    path: str | None = None
    label: str | None = None
    patient: str | None = None
    source: str | None = None
    split: str | None = None
    mask: str | None = None


class DataSettings(Settings):
    path: str
    images: str | None = None
    watched: str | None = None
    kaggle: str | None = None
    classes: tuple[str, ...] | None = None
    rename: dict[str, str] = {}
    finding: str | None = None
    positive: str | None = None
    draw: dict[str, PositiveInt] = {}
    columns: Columns = Columns()
    patients: tuple[PatientIds, ...] = PATIENT_IDS
    carry: tuple[str, ...] = ()
    unreadable: Literal["stop", "skip"] = "stop"
    preparation: Preparation = Preparation()
