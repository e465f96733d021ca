"""The ingest and balance stages, audit included, on 14,000 and on 140,000 phantom images.

python benchmarks/scale.py NEW_FOLDER
"""

import shutil
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from common import measure, workspace

from cxrstack.data.phantom import CLASSES, PhantomSettings, draw

SIZES = 14_000, 140_000
SETTINGS = PhantomSettings(size=96)
CONFIGURE = "import sys; from cxrstack.pipeline.running import configure; configure(sys.argv[1:])"


def write(folder: Path, patient: int) -> None:
    label = CLASSES[patient % 2]
    (folder / label).mkdir(parents=True, exist_ok=True)
    draw(SETTINGS, label, patient).image.save(folder / label / f"{patient}.png", compress_level=1)


if __name__ == "__main__":
    root, totals = Path(sys.argv[1]).resolve(), []
    for start, size in zip((0, *SIZES), SIZES, strict=False):
        with ProcessPoolExecutor() as pool:
            list(pool.map(partial(write, root / "images"), range(start, size), chunksize=256))
        folder = workspace(root / str(size))
        measure([sys.executable, "-c", CONFIGURE, f"data.path={root / 'images'}"], folder)
        costs = [
            measure([sys.executable, f"stages/{name}.py"], folder) for name in ("ingest", "balance")
        ]
        totals.append(sum(cost.seconds for cost in costs))
        print(f"{size:,} images: ingest {costs[0]}; balance {costs[1]}", flush=True)
        shutil.rmtree(folder)
    print(f"ratio of the times: {totals[1] / totals[0]:.1f}")
