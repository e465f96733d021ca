"""`cxrstack evaluate`: a packaged model on a labelled set that it was not trained on."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from cxrstack.data.images.framing import Pixels
from cxrstack.data.images.store import ImageStore
from cxrstack.data.ingest import UNREADABLE, ingest, refuse_unreadable
from cxrstack.data.sources.listing import list_images
from cxrstack.data.sources.names import plain
from cxrstack.data.sources.settings import DataSettings
from cxrstack.data.splits.balancing import group
from cxrstack.errors import UserError, some_of
from cxrstack.evaluation import metrics, wording
from cxrstack.evaluation.intervals import Estimate, Estimates
from cxrstack.evaluation.metrics import Answers
from cxrstack.files import plain_numbers
from cxrstack.inference.folder import LEARNT_DIGITS
from cxrstack.inference.predictor import Predictor, scores_of
from cxrstack.parallel import prefetch
from cxrstack.terminal import progress


def evaluate(
    predictor: Predictor, data: DataSettings, store: ImageStore, training: pd.DataFrame | None
) -> dict[str, Any]:
    """`training` lists the images that the model was made from, if they are at hand."""
    listing = list_images(data)
    listing["label"] = _as_the_model_names_them(listing, predictor.classes, data)
    images, thumbnails = ingest(listing, store, data.patients)
    if data.unreadable == "stop":
        refuse_unreadable(images)
    used, twins_checked = _against_training(images, thumbnails, predictor, store, training)
    rows = used[~used.known]
    if rows.empty:
        raise UserError(
            f"{data.path} has no image that the model has not learnt from: give others."
        )

    loaded = prefetch(lambda row: store.load(row.path, row.mask).image, rows.itertuples())
    predictions = list(progress(predictor.answer(loaded), "Predicting", len(rows)))
    numbered = rows.assign(label=rows.label.map(predictor.classes.index))
    answers = Answers.of(numbered, scores_of(predictions), predictor.manifest.threshold)
    accepted = np.array([each.status == "ok" for each in predictions])
    return plain_numbers(
        {
            "unreadable": int(images.left_out.str.startswith(UNREADABLE).sum()),
            "twins_of_training_images": int(used.twin.sum()),
            "in_a_group_with_training_images": int((used.known & ~used.twin).sum()),
            "twins_checked": twins_checked,
            "declined": float(1 - accepted.mean()),
            "all": _figures(answers, predictor.classes),
            "accepted": _figures(answers[accepted], predictor.classes) if accepted.any() else None,
        }
    )


def summary(found: dict[str, Any]) -> Iterator[str]:
    yield f"Left out as twins of training images: {found['twins_of_training_images']:,}."
    if related := found["in_a_group_with_training_images"]:
        yield f"Left out as likely of a patient in the training data: {related:,}."
    if found["unreadable"]:
        yield f"Left out as unreadable: {found['unreadable']:,}."
    if found["twins_checked"] != "all":
        yield (
            f"Twins checked: {found['twins_checked']}, since the training images are not at hand. "
            "Name them with --training."
        )
    yield f"Declined as unfamiliar: {found['declined']:.1%}."
    for part, title in ("all", "All"), ("accepted", "The accepted"):
        if figures := found[part]:
            yield f"\n{title} {figures['images']:,} images, with 95% intervals:"
            for name, span in figures["intervals"].items():
                if figures[name] is not None and span[0] is not None:
                    shown = wording.with_interval(Estimate(figures[name], *span), name)
                    yield f"  {wording.FIGURES[name]:18}{shown}"
            for label, calls in figures["confusion"].items():
                called = ", ".join(f"{count:,} {name}" for name, count in calls.items())
                yield f"  {label}, called: {called}"


def _figures(answers: Answers, classes: list[str]) -> dict[str, Any]:
    counts = pd.DataFrame(metrics.confusion(answers), classes, classes)
    return metrics.overall(answers) | {
        "intervals": {name: each[1:] for name, each in Estimates(answers).overall.items()},
        "confusion": counts[counts.sum(axis=1) > 0].to_dict("index"),
    }


def _as_the_model_names_them(
    listing: pd.DataFrame, classes: list[str], data: DataSettings
) -> pd.Series:
    labels = listing.label.map(plain).map({plain(name): name for name in classes})
    if unknown := sorted(set(listing.label[labels.isna() & (listing.left_out == "")])):
        raise UserError(
            f"{data.path} has images labelled {some_of(map(repr, unknown))}, and the model knows "
            f"{some_of(map(repr, classes), 20)}: add \"data.rename={{'{unknown[0]}':…}}\", or "
            "choose among them with data.classes."
        )
    return labels.fillna("")


def _against_training(
    images: pd.DataFrame,
    thumbnails: Pixels,
    predictor: Predictor,
    store: ImageStore,
    training: pd.DataFrame | None,
) -> tuple[pd.DataFrame, str]:
    """The usable rows with their `group`, whether each is a `twin`, and whether it is `known`."""
    learnt, count = predictor.model.learnt, len(images)
    checked = "exact copies only" if learnt else "none"
    if training is not None:
        old, old_thumbnails = ingest(training, store)
        wanted = old.image.str[:LEARNT_DIGITS].isin(learnt) if learnt else old.left_out == ""
        checked = "all" if old.image[wanted].nunique() >= max(1, len(learnt)) else checked
        # Two collections may well number their patients alike.
        images = pd.concat([images, old[wanted].assign(patient="")], ignore_index=True)
        thumbnails = np.concatenate([thumbnails, old_thumbnails[wanted]])
    grouped = group(images.fillna(""), thumbnails).query("left_out == ''")
    seen = grouped[(grouped.index >= count) | grouped.image.str[:LEARNT_DIGITS].isin(learnt)]
    new = grouped[grouped.index < count]
    return new.assign(twin=new.twins.isin(seen.twins), known=new.group.isin(seen.group)), checked
