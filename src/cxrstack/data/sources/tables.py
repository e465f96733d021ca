"""Read a label table as people save it: CSV with any separator, or xlsx."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pandas as pd

from cxrstack.data.sources.names import plain
from cxrstack.data.sources.settings import DataSettings
from cxrstack.errors import UserError, some_of

MAX_BYTES = 500 * 10**6
MAX_ROWS = 2_000_000
HEADER_SEARCH_ROWS = 50
SEPARATORS = ",;\t|"
# Earlier groups win. Two columns of one group are ambiguous.
COMMON_NAMES = {
    "path": ["path|filepath|imagepath|imgpath", "filename|file|imagefile|imagename", "image|img",
             "imageindex|imageid|dicomid|sopinstanceuid", "id|name"],
    "label": ["labels?|class(name|label)?|finding(label)?s?|diagnosis|target|category"],
    "patient": ["patientid|patient|subjectid|subject|personid|pid|mrn"],
    "source": ["source|datasource|site|hospital|institution|cent(er|re)|dataset|collection"],
    "split": ["split|subset|partition|set"],
    "mask": ["mask|maskpath|lungmask"],
}  # fmt: skip

Rows = list[list[str]]


def read_table(path: Path, settings: DataSettings) -> pd.DataFrame:
    """Columns by their role, then the carried ones. The index is the row's number in the file."""
    rows, at = _rows_and_header(path, settings)
    header = [cell.strip() for cell in rows[at]]
    roles = {role: _find(role, header, settings, path) for role in COMMON_NAMES}
    columns = {role: index for role, index in roles.items() if index is not None}
    for name in settings.carry:
        columns[f"carried:{name}"] = _named(name, header, "data.carry", path)
    records = {}
    for number, row in enumerate(rows[at + 1 :], at + 2):
        cells = [cell.strip() for cell in row]
        if any(cells[len(header) :]):
            raise UserError(
                f"Row {number} of {path} has more cells than its header: quote the cell that "
                "holds a separator."
            )
        cells += [""] * (len(header) - len(cells))
        if any(cells) and cells[: len(header)] != header:
            records[number] = [cells[index] for index in columns.values()]
    if not records:
        raise UserError(f"{path} has no rows below its header: add a row for each image.")
    table = pd.DataFrame.from_dict(records, "index", columns=list(columns))
    return table.replace(r"^(-?\d+)\.0$", r"\1", regex=True)  # whole numbers, saved as floats


def read_text(path: Path) -> str:
    _check_size(path, path.stat().st_size)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UserError(f"{path} is not UTF-8 text: save it as 'CSV UTF-8' or as .xlsx.")
    return text


def read_sheets(path: Path) -> Iterator[Rows]:
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(entry.file_size for entry in archive.infolist()))
            # Streaming is much faster, but does not see merged cells.
            streamed = not any(b"mergeCell " in archive.read(name) for name in archive.namelist())
        for sheet in load_workbook(io.BytesIO(path.read_bytes()), streamed, data_only=True):
            if streamed:
                sheet.reset_dimensions()  # some programs write wrong ones, which would hide rows
            if sheet.sheet_state == "visible":
                cells = sheet.iter_rows(values_only=True)
                rows = _limited(path, (list(map(_cell_text, row)) for row in cells))
                for merged in () if streamed else sheet.merged_cells.ranges:
                    top, *below = rows[merged.min_row - 1 : merged.max_row]
                    for row in below:
                        row[merged.min_col - 1] = top[merged.min_col - 1]
                yield rows
    except (zipfile.BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise UserError(f"{path} is not a whole .xlsx file: save it again.") from error


def _rows_and_header(path: Path, settings: DataSettings) -> tuple[Rows, int]:
    """The reading whose header names the most columns: each sheet or separator is one reading."""
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        sheets = [(rows, *_header(rows, settings)) for rows in read_sheets(path)]
        if sum(known > 1 for _, known, _ in sheets) > 1:
            raise UserError(f"{path} has several sheets of labels: put them on one sheet.")
        rows, known, at = max(sheets, key=lambda sheet: sheet[1])
    else:
        text = read_text(path)
        top = text[:100_000].splitlines()[:HEADER_SEARCH_ROWS]
        separator = max(
            SEPARATORS, key=lambda mark: _header([line.split(mark) for line in top], settings)[0]
        )
        rows = _limited(path, _csv_rows(path, text, separator))
        known, at = _header(rows, settings)
    if not known:
        named = settings.columns.path
        raise UserError(
            f"{path} has no column {named!r}: correct data.columns.path."
            if named
            else f"{path} has no column of file names such as `path` or `filename`: add a header "
            "row, or set data.columns.path=<its name>."
        )
    return rows, at


def _csv_rows(path: Path, text: str, separator: str) -> Iterator[list[str]]:
    """Strictly: an unclosed quote would otherwise swallow every row below it."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    number = 1
    try:
        for row in reader:
            yield row
            number += 1
    except csv.Error as error:
        raise UserError(f"Row {number} of {path} has a stray quote: close or remove it.") from error


def _header(rows: Rows, settings: DataSettings) -> tuple[int, int]:
    """How many roles the likeliest header row names, and where it is."""
    patterns = {
        role: re.escape(_squeezed(named))
        if (named := getattr(settings.columns, role))
        else "|".join(names)
        for role, names in COMMON_NAMES.items()
    }
    best = 0, 0
    for at, row in enumerate(rows[:HEADER_SEARCH_ROWS]):
        cells = list(map(_squeezed, row))
        found = {
            role for role, names in patterns.items() if any(re.fullmatch(names, c) for c in cells)
        }
        if "path" in found and len(found) > best[0]:
            best = len(found), at
    return best


def _find(role: str, header: list[str], settings: DataSettings, path: Path) -> int | None:
    setting = f"data.columns.{role}"
    if named := getattr(settings.columns, role):
        return _named(named, header, setting, path)
    taken = {_squeezed(name) for _, name in settings.columns if name}
    for names in COMMON_NAMES[role]:
        found = [
            at
            for at, cell in enumerate(map(_squeezed, header))
            if re.fullmatch(names, cell) and cell not in taken
        ]
        if len(found) > 1:
            raise UserError(
                f"In {path}, each of the columns {some_of(header[at] for at in found)} could be "
                f"the {role}: set {setting}=<its name>."
            )
        if found:
            return found[0]
    return None


def _named(name: str, header: list[str], setting: str, path: Path) -> int:
    found = [at for at, cell in enumerate(header) if _squeezed(cell) == _squeezed(name)]
    if len(found) != 1:
        raise UserError(
            f"{path} has {len(found) or 'no'} columns named {name!r}: set {setting} to one of "
            f"{some_of(filter(None, header), 20)}."
        )
    return found[0]


def _squeezed(cell: str) -> str:
    return re.sub(r"[\W_]", "", plain(cell))


def _cell_text(value: object) -> str:
    return "" if value is None else str(value)


def _limited(path: Path, rows: Iterator[list[str]]) -> Rows:
    kept = list(islice(rows, MAX_ROWS + 1))
    if len(kept) > MAX_ROWS:
        raise UserError(f"{path} is over the limit of {MAX_ROWS:,} rows: give a part of it.")
    return kept


def _check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB: give a part of it.")
