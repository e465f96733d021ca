"""Put the stages' outputs together: as results, and as a trial of the chosen ensemble."""

import pandas as pd

from cxrstack.config import Config
from cxrstack.data.dataset import COLUMNS, Dataset
from cxrstack.evaluation.controls import CONTROLS
from cxrstack.evaluation.probes import COVERED, STABILITY_CHECKS
from cxrstack.evaluation.provenance import Provenance
from cxrstack.evaluation.results import Results
from cxrstack.evaluation.trial import Trial
from cxrstack.files import read_json
from cxrstack.inference.familiarity import Familiarity
from cxrstack.pipeline import artifacts
from cxrstack.spreadsheet import as_text
from cxrstack.stacking.scores import read_scores


def results(config: Config, dataset: Dataset) -> Results:
    test = artifacts.member_scores(config, dataset, "test")
    holdout = artifacts.holdout_scores(config, dataset)
    scores = {"test": test | artifacts.blended(config, test), "holdout": holdout}
    fitted = artifacts.blended(config, holdout)
    return Results(dataset, list(config.members), artifacts.selection(), scores, fitted)


def tested(dataset: Dataset) -> pd.DataFrame:
    """The test rows of split.csv, in its order. The index is their place in the data set."""
    split = pd.read_csv(artifacts.SPLIT, dtype=str, keep_default_na=False)
    rows = split[split.split == "test"]
    numbered = rows.assign(label=rows.label.map(list(map(as_text, dataset.classes)).index))
    order = numbered.sort_values(COLUMNS).index
    return rows.set_axis(order.get_indexer(rows.index))


def trial(config: Config, results: Results) -> Trial:
    dataset = results.dataset
    keys = dataset.part("test").image
    folders = dict.fromkeys(CONTROLS, artifacts.CONTROLS)
    folders |= dict.fromkeys([COVERED, *STABILITY_CHECKS], artifacts.PROBES)
    checks = {
        name: read_scores(folder / f"{name}.csv", keys, dataset.classes, name not in CONTROLS)
        for name, folder in folders.items()
    }
    features = artifacts.member_features(config, dataset, "test")
    members = {member: results.scores["test"][member] for member in config.members}
    declined = Familiarity.load(artifacts.FAMILIARITY).declines(features, members)
    covered_by = read_json(artifacts.COVERING)["by"]
    return Trial.of(results, tested(dataset).sort_index(), checks, declined, covered_by)


def predictions(results: Results) -> pd.DataFrame:
    rows = tested(results.dataset).join(results.predictions(), on="image")
    return rows.drop(columns=["split", "image"])


def provenance(dataset: Dataset) -> Provenance:
    return Provenance.of(dataset, read_json(artifacts.AUDIT))
