"""The one reader behind training and prediction: any supported file to 8-bit grey, bones white."""

import io
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from cxrstack.data.images.depth import to_eight_bits

MAX_PIXELS = 80_000_000  # the largest detectors have about 20 million
FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP")
SUFFIXES = {".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".bmp", ".webp", ".dcm", ".dicom"}
DEEP_GREY_MODES = ("I", "F", "I;16", "I;16B", "I;16L")
TIFF_BITS, TIFF_PHOTOMETRIC, WHITE_IS_ZERO = 258, 262, 0
ORIENTATION = 0x0112

warnings.filterwarnings("ignore", module=r"PIL|pydicom")  # on headers that bend their standard


class Unreadable(Exception):
    """Why a file is no usable image, in a few words."""


@dataclass(frozen=True)
class Radiograph:
    image: Image.Image
    patient: str = ""


def is_dicom(file: BinaryIO) -> bool:
    return file.read(132)[128:] == b"DICM"


def read_radiograph(path: Path, content: bytes | None = None) -> Radiograph:
    """With `content`, the path only lends its name."""
    try:
        with path.open("rb") if content is None else io.BytesIO(content) as file:
            if is_dicom(file):
                return _read_dicom(file)
            try:
                return Radiograph(_read_picture(file))
            except UnidentifiedImageError:
                if path.suffix.lower() not in (".dcm", ".dicom"):
                    raise Unreadable("not a PNG, JPEG, TIFF, BMP, WebP or DICOM image") from None
                return _read_dicom(file)  # old exports lack the preamble
    except Unreadable:
        raise
    except FileNotFoundError:
        raise Unreadable("missing") from None
    except PermissionError:
        raise Unreadable("no permission to read it") from None
    except Image.DecompressionBombError:
        raise _too_large() from None
    except Exception as error:  # every decoder has its own exceptions for a damaged file
        raise Unreadable(f"damaged or unsupported: {error}".splitlines()[0]) from error


def to_grey(image: Image.Image) -> Image.Image:
    """Upright and opaque: what was transparent is black."""
    image = ImageOps.exif_transpose(image)
    if image.mode in DEEP_GREY_MODES:
        return Image.fromarray(to_eight_bits(np.asarray(image)))
    # A grey file's one transparent value is a level of the picture like any other.
    if image.mode != "L" and image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return image.convert("L")


def _read_picture(file: BinaryIO) -> Image.Image:
    with Image.open(file, formats=FORMATS) as image:
        _check_size(*image.size)
        tags = getattr(image, "tag_v2", {})
        deep = max(tags.get(TIFF_BITS, [0])) > 8 or any(";16B" in str(t.args) for t in image.tile)
        if deep and image.mode not in DEEP_GREY_MODES:
            return _read_deep_colour(file, image)
        grey = to_grey(image)
        inverted = deep and tags.get(TIFF_PHOTOMETRIC) == WHITE_IS_ZERO
        return ImageOps.invert(grey) if inverted else grey


def _read_deep_colour(file: BinaryIO, header: Image.Image) -> Image.Image:
    """Pillow keeps only the high byte of 16-bit colour, which leaves 12-bit data black."""
    import imagecodecs

    decode = imagecodecs.png_decode if header.format == "PNG" else imagecodecs.tiff_decode
    file.seek(0)
    image = Image.fromarray(to_eight_bits(np.asarray(decode(file.read()))))
    image.getexif()[ORIENTATION] = header.getexif().get(ORIENTATION, 1)
    return to_grey(image)


def _read_dicom(file: BinaryIO) -> Radiograph:
    import pydicom
    from pydicom.pixels import apply_color_lut
    from pydicom.uid import ExplicitVRBigEndian, ImplicitVRLittleEndian

    from cxrstack.data.images.windowing import displayed

    file.seek(0)
    header = pydicom.dcmread(file, force=True)
    if "Rows" not in header:
        raise Unreadable("a DICOM file without an image")
    if int(header.get("NumberOfFrames") or 1) > 1:
        raise Unreadable("a DICOM series of several frames, not one radiograph")
    _check_size(header.Columns, header.Rows)
    _, little_endian = header.original_encoding
    syntax = ImplicitVRLittleEndian if little_endian else ExplicitVRBigEndian
    header.file_meta.setdefault("TransferSyntaxUID", syntax)
    values = header.pixel_array
    if header.PhotometricInterpretation == "PALETTE COLOR":
        values = apply_color_lut(values, header)
    pixels = to_eight_bits(values) if values.ndim == 3 else displayed(values, header)
    if header.PhotometricInterpretation == "MONOCHROME1":
        pixels = 255 - pixels
    return Radiograph(Image.fromarray(pixels), str(header.get("PatientID") or ""))


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise _too_large()


def _too_large() -> Unreadable:
    return Unreadable(f"over the limit of {MAX_PIXELS // 10**6} million pixels")
