"""Link a seeded draw from each class into a new folder.

python benchmarks/draw.py OUT COVID=3616:FOLDER Normal=3616:FOLDER[:FOLDER...]
"""

import sys
from pathlib import Path

import numpy as np

if __name__ == "__main__":
    for argument in sys.argv[2:]:
        label, _, rest = argument.partition("=")
        count, *folders = rest.split(":")
        files = sorted(file for folder in folders for file in Path(folder).glob("*.png"))
        target = Path(sys.argv[1]) / label
        target.mkdir(parents=True)
        for at in np.random.default_rng(0).choice(len(files), int(count), replace=False):
            (target / files[at].name).symlink_to(files[at].resolve())
