"""Each image decoded once, and kept in the work cache at the size that networks need."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from cxrstack.cache import WorkCache
from cxrstack.data.images.framing import Pixels
from cxrstack.data.images.preparation import Preparation
from cxrstack.data.images.reading import Unreadable, read_radiograph
from cxrstack.files import code_digest, digest

THUMBNAIL_SIDE = 64
READER = code_digest(Path(__file__).parent)


@dataclass(frozen=True)
class Facts:
    pixel_hash: str  # of the radiograph: the same under any name and in any lossless format
    image: str  # of the prepared image: the key of its scores and activations
    width: int
    height: int
    patient: str


@dataclass(frozen=True)
class Stored:
    facts: Facts
    thumbnail: Pixels
    image: Image.Image


@dataclass(frozen=True)
class ImageStore:
    preparation: Preparation
    cache: WorkCache | None = None

    def load(self, path: str, named_mask: str = "") -> Stored:
        file = Path(path)
        mask = self.preparation.mask_for(file, named_mask)
        if self.cache is None:
            return self._decode(file, mask)
        key = digest(READER, dict(self.preparation), _identity(file), mask and _identity(mask))
        with suppress(ValueError):  # absent, or cut short by a power failure
            return _unpack(self.cache.get("images", key))
        stored = self._decode(file, mask)
        self.cache.put("images", key, _pack(stored))
        return stored

    def _decode(self, path: Path, mask: Path | None) -> Stored:
        radiograph = read_radiograph(path)
        whole = radiograph.image
        prepared = self.preparation.apply(whole, mask)
        pixel_hash = _hash(whole)
        image = pixel_hash if prepared is whole else _hash(prepared)
        thumbnail = whole.resize((THUMBNAIL_SIDE,) * 2, Image.Resampling.BILINEAR, reducing_gap=2)
        facts = Facts(pixel_hash, image, whole.width, whole.height, radiograph.patient)
        return Stored(facts, np.asarray(thumbnail), prepared)


def _identity(path: Path) -> tuple[object, ...]:
    """Changes whenever the content does, without reading a hospital's worth of DICOM files."""
    try:
        status = path.stat()
    except OSError:
        raise Unreadable("missing") from None
    return path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _hash(image: Image.Image) -> str:
    shape = f"{image.height}x{image.width}".encode()
    return hashlib.sha256(shape + image.tobytes()).hexdigest()[:32]


def _pack(stored: Stored) -> bytes:
    header = json.dumps([asdict(stored.facts), stored.image.size]).encode()
    return b"".join([header, b"\n", stored.thumbnail.tobytes(), stored.image.tobytes()])


def _unpack(entry: bytes) -> Stored:
    header, pixels = entry.split(b"\n", 1)
    facts, size = json.loads(header)
    cut = THUMBNAIL_SIDE**2
    thumbnail = np.frombuffer(pixels[:cut], np.uint8).reshape(THUMBNAIL_SIDE, THUMBNAIL_SIDE)
    return Stored(Facts(**facts), thumbnail, Image.frombytes("L", size, pixels[cut:]))
