"""What a trained model declines, and how often it errs on the rest.

    python benchmarks/declining.py REPO [CLASS=FOLDER]... [FOLDER]...

A folder with a class holds outside radiographs of that class, and one without holds other pictures.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import ImageOps

import cxrstack
from cxrstack.data.images.reading import read_radiograph
from cxrstack.evaluation.probes import STABILITY_CHECKS
from cxrstack.inference.printing import files_at

repo = Path(sys.argv[1])
model = cxrstack.load(repo / "artifacts/model")


def line(name: str, images, labels=None) -> None:
    answers = model.predict(images)
    accepted = np.array([answer.status == "ok" for answer in answers])
    cells = [name, f"{len(answers):,}", f"{accepted.mean():.1%}"]
    if labels is not None:
        leading = np.array(
            [max(each.probabilities, key=each.probabilities.get) for each in answers]
        )
        wrong = leading != labels
        shares = wrong.mean(), (wrong & accepted).mean(), wrong[accepted].mean()
        cells += [f"{share:.1%}" for share in shares]
    print(f"| {' | '.join(cells)} |", flush=True)


print("| | images | accepted | wrong in all | accepted and wrong | wrong among the accepted |")
test = pd.read_csv(repo / "artifacts/predictions.csv")
images = [read_radiograph(repo / path).image for path in test.path]
line("test images", images, test.label.to_numpy())
for name in "jpeg", "resize":
    line(name, map(STABILITY_CHECKS[name], images), test.label.to_numpy())
line("inverted", map(ImageOps.invert, images))
for argument in sys.argv[2:]:
    label, _, folder = argument.rpartition("=")
    line(Path(folder).name, files_at([Path(folder)]), label or None)
