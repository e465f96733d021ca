"""Write CSV in which a user's text stays text when a spreadsheet opens it."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from cxrstack.files import write_text

if TYPE_CHECKING:
    import pandas as pd

FORMULA = re.compile(r"(?![-+]?[\d.]+$)\s*[-+=@]")


def as_text(cell: str) -> str:
    return f"'{cell}" if FORMULA.match(cell) else cell


def as_path(cell: str) -> str:
    """`./=1.png` is no formula, and is still the file's path."""
    return f"./{cell}" if FORMULA.match(cell) else cell


def write_csv(path: Path, table: "pd.DataFrame") -> None:
    texts = table.select_dtypes(exclude=["number", "bool"])
    safe = {name: texts[name].map(as_path if name == "path" else as_text) for name in texts}
    write_text(path, table.assign(**safe).to_csv(index=False, lineterminator="\n"))
