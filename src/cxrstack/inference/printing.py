"""`cxrstack predict`: a line for each file, written as soon as it is known."""

import csv
import json
import sys
from pathlib import Path

from cxrstack.data.sources.files import is_image, walk
from cxrstack.errors import UserError
from cxrstack.files import is_new_or_empty
from cxrstack.inference.predictor import Predictor
from cxrstack.spreadsheet import as_path, as_text
from cxrstack.stacking.scores import columns
from cxrstack.terminal import progress, say


def files_at(paths: list[Path]) -> list[str]:
    files = []
    for path in paths:
        if not (found := list(filter(is_image, walk(path))) if path.is_dir() else [str(path)]):
            raise UserError(f"{path} holds no images: name image files, or a folder of them.")
        files += found
    return files


def print_predictions(
    predictor: Predictor, files: list[str], as_json: bool, heat_maps: Path | None
) -> bool:
    """Returns whether every file could be read."""
    if heat_maps:
        if not is_new_or_empty(heat_maps):
            raise UserError(f"{heat_maps} is not an empty folder: give --heat-maps a new one.")
        heat_maps.mkdir(parents=True, exist_ok=True)
    rows = csv.writer(sys.stdout, lineterminator="\n")
    if not as_json:
        names = map(as_text, columns(predictor.classes))
        rows.writerow(["path", "label", "status", *names, *(["heat_map"] if heat_maps else [])])
    statuses = dict.fromkeys(["ok", "unfamiliar", "unreadable"], 0)
    answers = progress(predictor.stream(files, bool(heat_maps)), "Predicting", len(files))
    for number, (file, answer) in enumerate(zip(files, answers, strict=True), 1):
        picture = {"heat_map": ""} if heat_maps else {}
        if heat_maps and answer.heat:  # numbered, since two folders may hold one name
            picture["heat_map"] = str(heat_maps / f"{number:06}-{Path(file).stem[:60]}.png")
            answer.heat.picture().save(picture["heat_map"], compress_level=1)
        if as_json:
            print(json.dumps({"path": file} | answer.as_json() | picture))
        else:
            scores = map(answer.probabilities.get, predictor.classes)
            cells = ["" if score is None else f"{score:.6f}" for score in scores]
            head = as_path(file), as_text(answer.label or ""), answer.status
            rows.writerow([*head, *cells, *map(as_path, picture.values())])
        sys.stdout.flush()
        statuses[answer.status] += 1
        if answer.problem:
            say(f"{file} cannot be read: {answer.problem}.")
    if declined := statuses["unfamiliar"]:
        say(
            f"{declined:,} of {len(files):,} images are unfamiliar to the model, and have no label."
        )
    return not statuses["unreadable"]
