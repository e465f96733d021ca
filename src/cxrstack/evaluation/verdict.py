"""What the score shows and what it does not, in a few sentences. docs/report.md has the rules."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from cxrstack.evaluation.probes import COVERED
from cxrstack.evaluation.provenance import Provenance
from cxrstack.evaluation.trial import BEST_MEMBER, ENSEMBLE, Trial
from cxrstack.evaluation.wording import CHECKS, interval, listed, number

CHANCE_AUC = 0.5
TELLING_SHARE = 1 / 3  # of the ensemble's lead over chance
BLIND_TO_LUNGS = ("outer_frame", COVERED)  # the other controls can see a large opacity
CONFOUNDED = 0.9  # balanced accuracy from the source alone
UNSTABLE = 0.02
HEADLINES = {
    "shortcut": "This score may rest on a shortcut.",
    "confounded": "This data cannot separate disease from source.",
    "one class": "The test images are all of one class, so no shortcut could be looked for.",
    "leak": "This score is flattered by leaked images.",
    "no skill": "This model is not shown to beat chance.",
    "coarse": "No shortcut was found, but the classes differ even in coarse brightness.",
    "no shortcut found": "No shortcut was found.",
}


@dataclass(frozen=True)
class Verdict:
    finding: str
    sentences: list[str]  # the headline first

    @classmethod
    def of(cls, trial: Trial, data: Provenance) -> Self:
        auc = trial.estimates.overall["auc"]
        bar = CHANCE_AUC + TELLING_SHARE * (auc.value - CHANCE_AUC)
        telling = [
            name
            for name, figures in trial.controls.items()
            if figures["auc"].low > CHANCE_AUC and figures["auc"].value >= bar
        ]
        applies = {
            "shortcut": any(name in telling for name in BLIND_TO_LUNGS),
            "confounded": data.one_class_a_source or (data.source_accuracy or 0) >= CONFOUNDED,
            "one class": trial.rows.label.nunique() == 1,
            "leak": data.leaked > 0,
            "no skill": auc.low <= CHANCE_AUC,
            "coarse": bool(telling),
            "no shortcut found": True,
        }
        finding = next(filter(applies.get, applies))
        sentences = [
            HEADLINES[finding],
            _score(trial),
            *_controls(trial, telling, bar),
            *_data(data),
            _gain(trial),
            *_stability(trial),
        ]
        return cls(finding, sentences)


def _score(trial: Trial) -> str:
    right, accuracy = trial.answers.right, trial.estimates.overall["accuracy"]
    return (
        f"The {trial.names[ENSEMBLE]} ensemble, chosen on holdout images, has {right.sum():,} of "
        f"{len(right):,} test images right: accuracy {number(accuracy.value)}, 95% interval "
        f"{interval(accuracy)}."
    )


def _controls(trial: Trial, telling: list[str], bar: float) -> Iterator[str]:
    def described(names: list[str]) -> str:
        return listed(
            f"{CHECKS[name]} (AUC {trial.controls[name]['auc'].value:.2f})" for name in names
        )

    blind = [name for name in telling if name in BLIND_TO_LUNGS]
    if blind:
        yield (
            f"The classes can be told apart without seeing the lungs, by {described(blind)}: "
            "something other than disease gives the label away."
        )
    elif any(trial.controls[name]["auc"].high > bar for name in BLIND_TO_LUNGS):
        yield (
            "Nothing outside the lungs is shown to tell the classes apart, but the test images "
            "are too few to rule that out."
        )
    elif trial.rows.label.nunique() > 1:
        yield "What lies outside the lungs says little or nothing of the label."
    if coarse := [name for name in telling if name not in blind]:
        yield (
            f"{'They can also' if blind else 'The classes can'} be told apart by "
            f"{described(coarse)}: that may be a large opacity, or a difference in exposure."
        )


def _data(data: Provenance) -> Iterator[str]:
    if data.synthetic:
        yield "The images are synthetic: this score says nothing about real patients."
    elif len(data.classes_by_source) < 2:
        yield "No second source is named: nothing shows that the score holds at another hospital."
    if data.one_class_a_source:
        yield (
            f"Each of the {len(data.classes_by_source)} sources has only one class, so this data "
            "cannot separate disease from source."
        )
    elif data.source_accuracy is not None:
        yield f"The source alone gives a balanced accuracy of {data.source_accuracy:.0%}."
    if data.leaked:
        yield (
            f"{data.leaked:,} test images have a twin or a patient in common with images that "
            "were learnt from, which flatters the score."
        )
    if data.without_patient:
        which = f"{data.without_patient:,} images have" if data.patients else "The images have"
        yield f"{which} no patient id, so patient independence is unverified."


def _gain(trial: Trial) -> str:
    return f"Against its best member, {trial.names[BEST_MEMBER]}: {trial.against_best_member}."


def _stability(trial: Trial) -> Iterator[str]:
    worst = max(trial.stability, key=lambda name: trial.stability[name].value)
    if (changed := trial.stability[worst].value) > UNSTABLE:
        yield f"{number(changed)} of its labels change when the image is {CHECKS[worst]}."
