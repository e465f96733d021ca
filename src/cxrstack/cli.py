"""The command line. Each command imports what it needs, so that the others start quickly."""

import json
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cxrstack.errors import UserError, explained
from cxrstack.startup import spare_the_collector

if TYPE_CHECKING:
    from cxrstack.inference.predictor import Predictor

app = typer.Typer(
    help="Stacked ensembles for chest X-rays. For research, not for diagnosis.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
Overrides = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...")]
DataPath = Annotated[Path, typer.Argument(help="A folder or a label table.")]
ModelFolder = Annotated[Path, typer.Option(help="The model folder.")]
Decline = Annotated[bool, typer.Option(help="Give no label to an unfamiliar image.")]
DEFAULT_MODEL = Path("artifacts/model")


@app.command()
def init(folder: Annotated[Path, typer.Argument(help="A new or empty folder.")]) -> None:
    """Make an experiment repo, with git and DVC set up."""
    from cxrstack.pipeline.project import create
    from cxrstack.terminal import say

    create(folder)
    say(f"Made {folder}. In it, try `dvc repro`, or `cxrstack run data.path=YOUR_FOLDER`.")


@app.command()
def run(
    overrides: Overrides = None,
    multirun: Annotated[
        bool, typer.Option("--multirun", "-m", help="Sweep, and leave params.yaml alone.")
    ] = False,
) -> None:
    """Change params.yaml with Hydra overrides, and run the pipeline.

    For example: cxrstack run data.path=~/xrays seed=1, or cxrstack run -m seed=0,1,2
    """
    if multirun:
        from cxrstack.sweeps.launching import sweep

        sweep(overrides or [])
    else:
        from cxrstack.pipeline import running

        running.run(overrides or [])


@app.command()
def cross_validate(
    overrides: Overrides = None,
    folds: Annotated[int, typer.Option(help="How many grouped folds.")] = 5,
    by_source: Annotated[bool, typer.Option("--by-source", help="A fold for each source.")] = False,
) -> None:
    """Run the pipeline once for each fold, and report on the pooled test predictions."""
    from cxrstack.sweeps import cross_validation

    cross_validation.cross_validate(overrides or [], None if by_source else folds)


@app.command()
def compare(first: str, second: str) -> None:
    """Test whether one run is better than another on the same test images.

    Each is `workspace`, a git commit, a DVC experiment, an MLflow run, or a predictions.csv.
    """
    from cxrstack.pipeline import comparing

    print("\n".join(comparing.compare(first, second)))


@app.command()
def audit(
    path: DataPath,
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
    model: ModelFolder = DEFAULT_MODEL,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON object a line.")] = False,
    heat_maps: Annotated[Path | None, typer.Option(help="A new folder for heat maps.")] = None,
    decline: Decline = True,
) -> None:
    """Print each image's label and class probabilities as CSV."""
    from cxrstack.inference.printing import files_at, print_predictions

    files = files_at(paths)
    sys.exit(int(not print_predictions(_open(model, decline), files, as_json, heat_maps)))


@app.command()
def evaluate(
    path: DataPath,
    overrides: Overrides = None,
    model: ModelFolder = DEFAULT_MODEL,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    training: Annotated[
        Path | None, typer.Option(help="The model's training images, if its repo is elsewhere.")
    ] = None,
) -> None:
    """Score a trained model on another labelled set, which may have a single class.

    It takes the data.* settings of `run`, for example data.rename={healthy:Normal}.
    """
    from cxrstack.cache import WorkCache
    from cxrstack.data.images.store import ImageStore
    from cxrstack.data.sources.listing import list_images
    from cxrstack.evaluation import outside
    from cxrstack.pipeline import artifacts
    from cxrstack.pipeline.composing import data_settings

    data, predictor = data_settings(path, overrides or []), _open(model)
    repo = model.resolve().parent.parent
    learnt = artifacts.ingested(repo) if (repo / artifacts.INGESTED).is_file() else None
    learnt = list_images(data_settings(training, [])) if training else learnt
    cache = WorkCache.from_environment() if Path("dvc.yaml").is_file() else None
    found = outside.evaluate(
        predictor, data, ImageStore(predictor.manifest.preparation, cache), learnt
    )
    print(json.dumps(found, indent=2) if as_json else "\n".join(outside.summary(found)))


@app.command()
def serve(
    model: ModelFolder = DEFAULT_MODEL,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    decline: Decline = True,
) -> None:
    """Serve a page to drop images on, and a JSON endpoint, to this machine alone."""
    from cxrstack.inference import serving

    serving.serve(_open(model, decline), port)


def _open(model: Path, decline: bool = True) -> "Predictor":
    import cxrstack
    from cxrstack.terminal import say

    predictor = cxrstack.load(model, decline)
    if predictor.manifest.synthetic:
        say("This model was trained on synthetic images: its labels mean nothing for real ones.")
    if not predictor.model.familiarity:
        say("This model is in format 1, and labels any picture: train it again to have it decline.")
    return predictor


def main() -> None:
    spare_the_collector()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with explained():
        app()
