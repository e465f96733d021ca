"""Align pairs of thumbnails by shift and scale, and compare their fine detail."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from cxrstack.data.images.framing import Pixels
from cxrstack.data.images.store import THUMBNAIL_SIDE

Floats = NDArray[np.float32]
CENTRES = np.arange(THUMBNAIL_SIDE, dtype=np.float32) + 0.5
PLACES = 64 * THUMBNAIL_SIDE
MARGIN = 0.1  # of each side: it holds markers and borders, and may be missing from the other image
STEPS = ((16, 2.0), (16, 2.0), (24, 1.2), (24, 1.2))  # points a side, and blur in pixels
DETAIL_POINTS, FINE, COARSE = 32, 0.8, 1.6


def sampler(spans: Floats, points: int, blur: float) -> Floats:
    """For each span of an axis, the matrix that reads so many blurred points along it."""
    return _gaussians(_places(spans, points) * THUMBNAIL_SIDE, blur)


def _places(spans: Floats, points: int) -> Floats:
    along = (np.arange(points, dtype=np.float32) + 0.5) / points
    return (spans[:, :1] + (spans[:, 1:] - spans[:, :1]) * along).clip(0, 1)


def _gaussians(places: Floats, blur: float) -> Floats:
    distances = np.square(places[..., None] - CENTRES) * np.float32(-0.5 / blur**2)
    weights = np.exp(distances.clip(min=-30))  # denormal numbers would slow every product
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights


@cache
def _table(blur: float) -> Floats:
    """Every pair has its own spans, and looking their samplers up beats computing them."""
    return _gaussians(np.linspace(0, THUMBNAIL_SIDE, PLACES + 1, dtype=np.float32), blur)


def detail_correlation(whole: Pixels, cropped: Pixels, crops: Floats) -> Floats:
    """From -1 to 1 for each pair. `crops` is a first guess at where `cropped` lies in `whole`."""
    moving, fixed = whole.astype(np.float32), cropped.astype(np.float32)
    inner = np.full((1, 2, 2), (MARGIN, 1 - MARGIN), np.float32)
    spans = crops[..., :1] + np.diff(crops) * inner
    for points, blur in STEPS:
        move = _best_move(_read(moving, spans, points, blur), _read(fixed, inner, points, blur))
        spans = spans + np.diff(spans) * move
    first, second = _detail(moving, spans), _detail(fixed, inner)
    energy = np.sqrt(np.square(first).sum((1, 2)) * np.square(second).sum((1, 2)))
    return (first * second).sum((1, 2)) / (energy + 1e-3)


def _read(images: Floats, spans: Floats, points: int, blur: float) -> Floats:
    nearest = ((_places(spans[:, axis], points) * PLACES + 0.5).astype(int) for axis in (0, 1))
    rows, columns = (_table(blur).take(places, axis=0) for places in nearest)
    return rows @ images @ columns.swapaxes(1, 2)


def _best_move(moving: Floats, fixed: Floats) -> Floats:
    """One Gauss-Newton step for the four edges, with a free curve between the two grey scales."""
    count, points, _ = moving.shape
    along = (np.arange(points, dtype=np.float32) + 0.5) / points
    moving, fixed = _standard(moving), _standard(fixed)
    down, across = np.gradient(moving, 1 / points, axis=(1, 2))
    edges = [
        down * (1 - along[:, None]),
        down * along[:, None],
        across * (1 - along),
        across * along,
    ]
    curve = [np.ones_like(fixed), fixed, fixed * fixed]
    terms = np.stack([*edges, *curve], axis=1).reshape(count, -1, points**2)
    normal = terms @ terms.swapaxes(1, 2) + 0.1 * np.eye(terms.shape[1], dtype=np.float32)
    step = np.linalg.solve(normal, terms @ -moving.reshape(count, -1, 1))
    return step[:, :4].reshape(count, 2, 2).clip(-0.06, 0.06)


def _detail(images: Floats, spans: Floats) -> Floats:
    """Ribs and vessels. Strong edges are capped, or a shared frame would outweigh them."""
    band = _read(images, spans, DETAIL_POINTS, FINE) - _read(images, spans, DETAIL_POINTS, COARSE)
    return np.tanh(band / (np.abs(band).mean((1, 2), keepdims=True) + 0.05))


def _standard(grids: Floats) -> Floats:
    centred = grids - grids.mean((1, 2), keepdims=True)
    return centred / (centred.std((1, 2), keepdims=True) + 1e-3)
