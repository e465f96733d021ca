"""Find twins: one radiograph saved twice, perhaps rescaled, re-contrasted, cropped or mirrored.

All chests look alike from afar, so a cropped twin correlates less than many a stranger does.
A coarse search under each of several crops proposes pairs. Each pair is then aligned, and judged
by its fine detail, which two people do not share.

The pairs decide the split, so they must not hang on how a processor rounds. What the search is
built from is computed in float64, since k-means turns a last digit into other lists.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike, NDArray

from cxrstack.data.images.framing import Pixels
from cxrstack.data.splits.alignment import Floats, detail_correlation, sampler
from cxrstack.parallel import chunks, prefetch

Pairs = NDArray[np.int64]
Values = NDArray[np.floating[Any]]  # float32 or float64

# A crop is the span, from 0 to 1, that it keeps of the rows and of the columns.
SPANS = [(0.025, 0.975), (0.025, 0.92), (0.08, 0.975), (0.08, 0.92)]
CROPS = np.array([((0, 1), (0, 1)), *product(SPANS, SPANS)], np.float32)
GRID = 12
DIMENSIONS = 64
NEIGHBOURS = 4
LISTS_SEARCHED = 32
MOST_IN_ONE_LIST = 2000  # images
TIE_BREAK = 1e-4  # far above rounding, and far below a difference that matters
CANDIDATE_SIMILARITY = 0.6
CANDIDATES_PER_IMAGE = 3
SAME_RADIOGRAPH = 0.9
SAME_CHEST = 0.8  # between the two lie repeat exposures of one patient
CHUNK = 512


def twin_pairs(thumbnails: Pixels) -> tuple[Pairs, Pairs]:
    """Positions in `thumbnails`: the twins, and all pairs that seem to show one chest."""
    if len(thumbnails) < 2:
        return np.empty((0, 2), np.int64), np.empty((0, 2), np.int64)
    pairs, crops, mirrored = _candidates(thumbnails)

    def verify(part: Sequence[int]) -> Floats:
        whole, cropped = thumbnails[pairs[part, 0]], thumbnails[pairs[part, 1]]
        cropped = np.where(mirrored[part, None, None], cropped[..., ::-1], cropped)
        return detail_correlation(whole, cropped, CROPS[crops[part]])

    correlations = np.concatenate([[], *prefetch(verify, chunks(range(len(pairs)), 64))])
    return pairs[correlations > SAME_RADIOGRAPH], pairs[correlations > SAME_CHEST]


def _candidates(thumbnails: Pixels) -> tuple[Pairs, Pairs, NDArray[np.bool_]]:
    """Pairs of an image and a possible crop of it, with that crop and whether it is mirrored."""
    count = len(thumbnails)
    some = _grids(thumbnails[:: 1 + count // 2000], CROPS, np.float64)
    sample = np.concatenate([some, some[..., ::-1]]).reshape(-1, GRID**2)
    mean = sample.mean(axis=0)
    variances, axes = np.linalg.eigh(np.cov(sample.T))
    # Whitening takes out the anatomy that everyone has, and leaves what is one person's.
    whiten = axes[:, -DIMENSIONS:] / np.sqrt(variances[-DIMENSIONS:] + 1e-6)

    def describe(grids: Values) -> Values:
        centred = grids.reshape(-1, GRID**2) - mean.astype(grids.dtype)
        return _unit(centred @ whiten.astype(grids.dtype))

    parts = chunks(range(count), CHUNK)
    whole = np.concatenate([_grids(thumbnails[part], CROPS[:1], np.float64) for part in parts])
    index = _index(np.concatenate([describe(whole), describe(whole[..., ::-1])]))

    found = []
    for part in parts:
        queries = describe(_grids(thumbnails[part], CROPS, np.float32))
        similarity, hits = index.search(queries, NEIGHBOURS)
        query, _ = place = np.nonzero(similarity > CANDIDATE_SIMILARITY)
        first, crop = np.divmod(query, len(CROPS))
        mirrored, second = np.divmod(hits[place], count)
        rows = np.column_stack([first + part[0], second, mirrored, crop])
        found.append((rows, similarity[place]))
    rows, similarity = map(np.concatenate, zip(*found, strict=True))
    # Uncropped, each of a pair finds the other with the same similarity.
    similarity[rows[:, 0] > rows[:, 1]] -= TIE_BREAK
    table = pd.DataFrame(
        rows[np.argsort(-similarity, kind="stable")],
        columns=["whole", "cropped", "mirrored", "crop"],
    )
    table = table[table.whole != table.cropped]
    pair = np.minimum(table.whole, table.cropped) * count + np.maximum(table.whole, table.cropped)
    best = table[~pair.duplicated()].groupby("cropped").head(CANDIDATES_PER_IMAGE)
    return best[["whole", "cropped"]].to_numpy(), best.crop.to_numpy(), best.mirrored.to_numpy(bool)


def _index(known: Values) -> Any:
    """A large set is searched only in the few lists whose centres are nearest to the query."""
    import faiss

    index: Any = faiss.IndexFlatIP(DIMENSIONS)
    if len(known) > 2 * MOST_IN_ONE_LIST:
        from sklearn.cluster import KMeans

        lists = 2 * int(np.sqrt(len(known)))
        means = KMeans(lists, init="random", max_iter=10, n_init=1, random_state=0)
        index.add(_unit(means.fit(known[:: 1 + len(known) // (64 * lists)]).cluster_centers_))
        index = faiss.IndexIVFFlat(index, DIMENSIONS, lists, faiss.METRIC_INNER_PRODUCT)
        index.nprobe = LISTS_SEARCHED
    index.add(known)
    return index


def _grids(thumbnails: Pixels, crops: Floats, dtype: DTypeLike) -> Values:
    """Each image under each crop, as a small grid of unit length."""
    rows, columns = (sampler(crops[:, axis].astype(dtype), GRID, blur=2.5) for axis in (0, 1))
    grids = rows @ thumbnails[:, None].astype(dtype) @ columns.swapaxes(1, 2)
    flat = grids.reshape(-1, GRID**2)
    return _unit(flat - flat.mean(axis=1, keepdims=True)).reshape(grids.shape)


def _unit(vectors: Values) -> Values:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-3)
