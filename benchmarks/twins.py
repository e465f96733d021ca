"""Plant twins of real images, and count those found and the strangers joined.

python benchmarks/twins.py DATA
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import ImageOps

from cxrstack.data.images import perturbations as change
from cxrstack.data.images.reading import read_radiograph
from cxrstack.data.images.store import ImageStore
from cxrstack.data.ingest import ingest
from cxrstack.data.sources.listing import list_images
from cxrstack.data.sources.settings import DataSettings
from cxrstack.data.splits.balancing import group

EACH = 250
random = np.random.default_rng(1)
KINDS = {
    "rescaled and re-contrasted": lambda image: image,
    "and mirrored": ImageOps.mirror,
    "and cropped by up to 10% a side": lambda image: change.crop(image, *random.uniform(0, 0.1, 4)),
    "and cropped by 10% on all sides": lambda image: change.crop(image, 0.1, 0.1, 0.1, 0.1),
    "and both": lambda image: ImageOps.mirror(change.crop(image, *random.uniform(0, 0.1, 4))),
}


def plant(originals: pd.DataFrame, folder: Path) -> pd.DataFrame:
    rows = originals.sample(EACH * len(KINDS), random_state=1).assign(
        kind=np.repeat(list(KINDS), EACH)
    )
    for row in rows.itertuples():
        image = KINDS[row.kind](read_radiograph(Path(row.path)).image)
        image = change.resize(image, int(random.integers(200, 400)))
        change.gamma(image, random.uniform(0.7, 1.4)).save(folder / f"{row.Index}.jpg", quality=75)
    return rows.assign(original=rows.index, path=[str(folder / f"{at}.jpg") for at in rows.index])


if __name__ == "__main__":
    data = DataSettings(path=sys.argv[1])
    real = list_images(data)
    with tempfile.TemporaryDirectory() as folder:
        listing = pd.concat([real, plant(real, Path(folder))], ignore_index=True)
        images = group(*ingest(listing, ImageStore(data.preparation)))
    planted, real = images[len(real) :], images[: len(real)]
    for column in "twins", "group":
        found = planted[column] == images[column][planted.original.astype(int)].to_numpy()
        print(
            f"Planted twins in their original's `{column}`:",
            found.groupby(planted.kind).mean(),
            sep="\n",
        )
        # Where each class has its own sources, two images with different labels are two people.
        joined = real[real[column].duplicated(keep=False)].groupby(column).label
        print(f"{joined.size().sum()} real images in {joined.ngroups} groups")
        print(f"{(joined.nunique() > 1).sum()} of those groups join two classes\n")
