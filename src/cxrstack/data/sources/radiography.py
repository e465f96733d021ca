"""The COVID-19 Radiography Database's own sheets, which say where each image came from."""

from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd

from cxrstack.data.sources.tables import read_sheets


def sources_from_sheets(root: Path, paths: pd.Series) -> pd.Series:
    """Each image's source, or a missing value where no sheet names it."""
    sources = {}
    for sheet in [*root.glob("[!.~]*.metadata.xlsx"), *root.glob("*/[!.~]*.metadata.xlsx")]:
        header, *rows = next(read_sheets(sheet))
        for row in (dict(zip(header, row, strict=False)) for row in rows):
            if row.get("FILE NAME") and row.get("URL"):
                sources[row["FILE NAME"].casefold()] = _collection(row["URL"])  # NORMAL-1: Normal-1
    return paths.map(lambda path: sources.get(Path(path).stem.casefold()) if sources else None)


def _collection(url: str) -> str:
    parts = urlsplit(url)
    return "/".join([parts.netloc.removeprefix("www."), *parts.path.split("/")[1:3]]).strip("/")
