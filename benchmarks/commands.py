"""Every command's time and peak memory, as the images grow in number and in size.

    python benchmarks/commands.py NEW_FOLDER [800] [14000] [140000] [dicom]

The images are phantoms: 96 px PNG files, or 60 DICOM files of 3,000 px. The model is the smoke
preset's, trained for one epoch, so the figures are mostly of what lies around the networks.
"""

import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pydicom
from common import CXRSTACK, measure, workspace
from PIL import Image

from cxrstack.data.phantom import CLASSES, PhantomSettings, draw

DVC = str(Path(CXRSTACK).with_name("dvc"))
BRIEF = ["experiment=smoke", "models.resnet18={epochs:1,views:1,batch_size:64}"]
DICOM_FILES, DICOM_SIDE = 60, 3000
OUTSIDE_SHARE = 0.1  # `evaluate` gets so many new images, and looks for their twins among the old


def write_png(image: Image.Image, path: Path) -> None:
    image.save(path.with_suffix(".png"), compress_level=1)


def write_dicom(image: Image.Image, path: Path) -> None:
    file = pydicom.Dataset()
    pixels = 16 * np.asarray(image.resize((DICOM_SIDE, DICOM_SIDE)), np.uint16)
    file.set_pixel_data(pixels, "MONOCHROME2", 12)
    file.SOPClassUID = pydicom.uid.DigitalXRayImageStorageForPresentation
    file.WindowCenter, file.WindowWidth = 2048, 4096
    file.save_as(path.with_suffix(".dcm"), enforce_file_format=True)


def write_patient(write, folder: Path, patient: int) -> None:
    label = CLASSES[patient % 2]
    (folder / label).mkdir(parents=True, exist_ok=True)
    write(draw(PhantomSettings(size=96), label, patient).image, folder / label / str(patient))


def time_commands(root: Path, kind: str) -> None:
    write, count = (write_dicom, DICOM_FILES) if kind == "dicom" else (write_png, int(kind))
    images, outside = root / "images", root / "outside"
    patients = {images: range(count), outside: range(count, round(count * (1 + OUTSIDE_SHARE)))}
    with ProcessPoolExecutor() as pool:
        for folder, numbers in patients.items():
            list(pool.map(partial(write_patient, write, folder), numbers, chunksize=16))
    repo = workspace(root / "repo")
    subprocess.run(["sync"], check=True)
    commands = {
        "--help": [CXRSTACK, "--help"],
        "audit": [CXRSTACK, "audit", images, "--json"],
        "run": [CXRSTACK, "run", *BRIEF, f"data.path={images}"],
        "repro, with nothing to do": [DVC, "repro"],
        "a sweep of two meta-learner jobs": [CXRSTACK, "run", "-m", "meta.logistic.penalty=2,3"],
        "evaluate": [CXRSTACK, "evaluate", outside],
        "predict": [CXRSTACK, "predict", images],
    }
    for name, command in commands.items():
        cost = measure(list(map(str, command)), repo, root / "output.txt")
        print(f"| {kind} | {name} | {cost} |", flush=True)


if __name__ == "__main__":
    for kind in sys.argv[2:] or ["800", "14000", "140000", "dicom"]:
        (root := Path(sys.argv[1]).resolve() / kind).mkdir(parents=True)
        time_commands(root, kind)
        shutil.rmtree(root)
