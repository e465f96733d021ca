"""A DICOM file's stored values as a viewer shows them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels import apply_modality_lut, apply_windowing

from cxrstack.data.images.depth import to_eight_bits

Values = NDArray[Any]
# A file may hold these with no value, which pydicom does not take for absent.
OFTEN_EMPTY = ("RescaleSlope", "RescaleIntercept", "VOILUTFunction", "WindowCenter", "WindowWidth")


def displayed(values: Values, header: Dataset) -> NDArray[np.uint8]:
    """Through the first VOI table or window, if the file has one."""
    for keyword in OFTEN_EMPTY:
        if keyword in header and header[keyword].is_empty:
            del header[keyword]
    values = _unpadded(values, header)
    table = next((item for item in header.get("VOILUTSequence", []) if item.get("LUTData")), None)
    if table is None and not ("WindowCenter" in header and header.get("WindowWidth")):
        return to_eight_bits(apply_modality_lut(values, header))

    def shown(stored: Values) -> NDArray[np.uint8]:
        rescaled = apply_modality_lut(stored, header)
        shares = _by_table(rescaled, table, header) if table else _by_window(rescaled, header)
        return np.rint(255 * shares).astype(np.uint8)

    if values.itemsize > 2:
        return shown(values)
    # There are far fewer levels than pixels. Negative ones come last, where indexing finds them.
    return shown(np.arange(256**values.itemsize).astype(values.dtype))[values]


def _unpadded(values: Values, header: Dataset) -> Values:
    """Padding is far outside the picture's range, as a rule."""
    ends = [header.get(keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit")]
    if not (ends := [end for end in ends if isinstance(end, int)]):
        return values
    picture = values[(values < min(ends)) | (values > max(ends))]
    return values.clip(picture.min(), picture.max()) if picture.size else values


def _by_window(values: Values, header: Dataset) -> Values:
    black, white = apply_windowing(np.array([-np.inf, np.inf]), header)
    return (apply_windowing(values, header) - black) / (white - black)


def _by_table(values: Values, table: Dataset, header: Dataset) -> Values:
    """Not pydicom's `apply_voi`, whose indices wrap at 256 where the entries have 8 bits."""
    (count, first, _), entries = table.LUTDescriptor, table.LUTData
    if isinstance(entries, bytes):
        order = "<" if header.file_meta.TransferSyntaxUID.is_little_endian else ">"
        entries = np.frombuffer(entries, f"{order}u{len(entries) // (count or 2**16)}")
    # Its own range: some declare 16 bits, and fill only 12.
    return np.take(entries, values.astype(np.int64) - first, mode="clip") / np.max(entries)
