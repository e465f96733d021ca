"""Values of any depth, grey or in colour, as 8-bit grey."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

LUMA = (0.299, 0.587, 0.114)


def to_eight_bits(values: NDArray[Any]) -> NDArray[np.uint8]:
    """Keep the top eight of the bits that the data uses, whatever its file has room for."""
    if values.ndim == 3:
        colours = values[..., :3] @ LUMA if values.shape[-1] > 2 else values[..., 0]
        values = np.rint(colours).astype(values.dtype)
    if values.dtype.kind == "f":
        values = np.nan_to_num(values, posinf=0, neginf=0)
        values = np.rint(values * 255 if values.min() >= 0 and values.max() <= 1 else values)
    if values.dtype != np.uint16:  # the usual kind, which has room for all that follows
        values = values.astype(np.int64)
        values -= min(0, values.min())
    # A burnt-in marker at full scale is far above the anatomy, and must not darken it.
    ceiling = max(255, 4 * np.quantile(values[::4, ::4], 0.98))
    used_bits = int((values * (values <= int(ceiling))).max()).bit_length()
    return (values >> max(0, used_bits - 8)).clip(max=255).astype(np.uint8)
