"""Turn the labels as written into classes: one spelling each, renamed, merged and chosen."""

import re
from collections.abc import Iterable

import pandas as pd

from cxrstack.data.sources.names import DISEASED, HEALTHY, plain
from cxrstack.data.sources.settings import DataSettings
from cxrstack.errors import UserError, some_of

NOT_CHOSEN = "of a class that was not chosen"


def apply_labels(listing: pd.DataFrame, settings: DataSettings) -> pd.DataFrame:
    written = listing.label[listing.left_out == ""]
    spellings = written.value_counts().sort_index().sort_values(ascending=False, kind="stable")
    preferred = [*(settings.classes or ()), *settings.rename.values(), *spellings.index]
    spelling = {plain(name): " ".join(name.split()) for name in reversed(preferred)}
    renamed = {plain(old): plain(new) for old, new in settings.rename.items()}
    marks = r"[|;,]" if settings.finding and not re.search("[;,]", settings.finding) else r"\|"
    findings = {label: list(map(plain, re.split(marks, label))) for label in spellings.index}
    _check_present(settings.rename, findings, "data.rename")
    findings = {
        label: [renamed.get(name, name) for name in names] for label, names in findings.items()
    }

    if finding := settings.finding:
        _check_present([finding], findings, "data.finding")
        sides = f"not {finding}", finding
        classes = {label: sides[plain(finding) in names] for label, names in findings.items()}
    elif several := [label for label, names in findings.items() if len(names) > 1]:
        raise UserError(
            f"{settings.path} has rows with several findings, such as {several[0]!r}: set "
            "data.finding to the one to tell from the rest."
        )
    else:
        classes = {label: spelling[names[0]] for label, names in findings.items()}

    listing = listing.assign(label=listing.label.map(classes).fillna(""))
    if finding:  # some tables have a row for each finding of an image
        has_it = listing.path.isin(listing.path[listing.label == finding])
        listing.loc[has_it, "label"] = finding
    if settings.classes:
        present = {name: [plain(name)] for name in classes.values()}
        _check_present(settings.classes, present, "data.classes")
        others = ~listing.label.map(plain).isin(list(map(plain, settings.classes)))
        listing.loc[others & (listing.left_out == ""), "left_out"] = NOT_CHOSEN
    return listing


def class_order(labels: pd.Series, settings: DataSettings) -> list[str]:
    """Of two classes, the positive one is last."""
    names = sorted(labels.unique(), key=plain)
    if len(names) != 2:
        return names
    if named := settings.positive or settings.finding:
        positive = [name for name in names if plain(name) == plain(named)]
    else:
        healthy = [name for name in names if HEALTHY.fullmatch(plain(name))]
        diseased = [name for name in names if DISEASED.fullmatch(plain(name))]
        positive = [name for name in names if name not in healthy] if healthy else diseased
    if len(positive) != 1:
        raise UserError(
            f"Precision and recall need a positive class: set data.positive to {names[0]!r} "
            f"or to {names[1]!r}."
        )
    return sorted(names, key=lambda name: name in positive)


def _check_present(wanted: Iterable[str], findings: dict[str, list[str]], setting: str) -> None:
    present = {name for names in findings.values() for name in names}
    for name in wanted:
        if plain(name) not in present:
            raise UserError(
                f"{setting} names {name!r}, which no image has: use one of "
                f"{some_of(sorted(findings), 20)}."
            )
