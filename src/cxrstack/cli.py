"""The command line. Each command imports what it needs, so that the others start quickly."""

import csv
import json
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from cxrstack.errors import UserError, explained

app = typer.Typer(
    help="Stacked ensembles for chest X-rays. For research, not for diagnosis.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...")]


@app.command()
def run(overrides: Overrides = None) -> None:
    """Change params.yaml with Hydra overrides, and run the pipeline.

    For example: cxrstack run experiment=fast data.path=~/xrays seed=1
    """
    from cxrstack.pipeline import running

    running.run(overrides or [])


@app.command()
def audit(
    path: Annotated[Path, typer.Argument(help="A folder or a label table.")],
    overrides: Overrides = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print all findings as JSON.")] = False,
    sheet: Annotated[Path | None, typer.Option(help="Where to write the picture sheet.")] = None,
) -> None:
    """Say what is in a data set and what is wrong with it, without training.

    It takes the data.* settings of `run`, for example data.columns.label=diagnosis.
    """
    from cxrstack.data.audit import findings, picture_sheet
    from cxrstack.data.images.store import ImageStore
    from cxrstack.data.ingest import ingest
    from cxrstack.data.sources.listing import list_images
    from cxrstack.data.splits.balancing import group
    from cxrstack.pipeline.composing import data_settings
    from cxrstack.terminal import say

    if sheet and sheet.suffix != ".html":
        raise UserError(f"The picture sheet is a web page: end {sheet} with .html.")
    data = data_settings(path, overrides or [])
    images, thumbnails = ingest(list_images(data), ImageStore(data.preparation), data.patients)
    found = findings.audit(group(images, thumbnails), thumbnails)
    print(json.dumps(found, indent=2) if as_json else "\n".join(findings.summary(found)))
    if sheet or not as_json:
        sheet = sheet or Path(tempfile.mkdtemp(prefix="cxrstack-")) / "audit.html"
        picture_sheet.write_sheet(sheet, found, images, thumbnails)
        say(f"Pictures of the findings: {sheet}")


@app.command()
def predict(
    paths: Annotated[list[Path], typer.Argument(help="Image files, and folders of them.")],
    model: Annotated[Path, typer.Option(help="The model folder.")] = Path("artifacts/model"),
) -> None:
    """Print each image's label and class probabilities as CSV."""
    import cxrstack
    from cxrstack.data.sources.files import is_image, walk
    from cxrstack.spreadsheet import as_path, as_text
    from cxrstack.stacking.scores import columns
    from cxrstack.terminal import progress, say

    files = []
    for path in paths:
        if not (found := list(filter(is_image, walk(path))) if path.is_dir() else [str(path)]):
            raise UserError(f"{path} holds no images: name image files, or a folder of them.")
        files += found
    predictor = cxrstack.load(model)
    if predictor.manifest.synthetic:
        say("This model was trained on synthetic images: its labels mean nothing for real ones.")
    rows = csv.writer(sys.stdout, lineterminator="\n")
    rows.writerow(["path", "label", "status", *columns(predictor.classes)])
    failed = False
    answers = progress(predictor.stream(files), "Predicting", len(files))
    for file, answer in zip(files, answers, strict=True):
        scores = [answer.probabilities.get(name) for name in predictor.classes]
        cells = ["" if score is None else f"{score:.6f}" for score in scores]
        rows.writerow([as_path(file), as_text(answer.label or ""), answer.status, *cells])
        if answer.problem:
            failed = True
            say(f"{file} cannot be read: {answer.problem}.")
    sys.exit(int(failed))


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with explained():
        app()
