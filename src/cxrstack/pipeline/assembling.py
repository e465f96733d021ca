"""The chosen ensemble, from the stages' outputs, as something that predicts."""

from cxrstack.config import Config
from cxrstack.data.dataset import Dataset
from cxrstack.inference.familiarity import Familiarity
from cxrstack.inference.folder import LEARNT_DIGITS, Manifest, Member, Model
from cxrstack.pipeline import artifacts
from cxrstack.stacking.ensemble import Ensemble


def assemble(config: Config, dataset: Dataset) -> Model:
    selection = artifacts.selection()
    models = {member: config.models[model] for member, model in config.members.items()}
    manifest = Manifest(
        classes=dataset.classes,
        synthetic=dataset.synthetic,
        preparation=config.data.preparation,
        members={
            name: Member(fit=model.fit, precision=model.precision) for name, model in models.items()
        },
        threshold=selection.threshold,
    )
    return Model(
        manifest,
        graphs={member: artifacts.graph(config, member) for member in models},
        ensemble=Ensemble.load(artifacts.META / selection.chosen),
        familiarity=Familiarity.load(artifacts.FAMILIARITY),
        learnt=frozenset(dataset.rows.image[dataset.rows.split != "test"].str[:LEARNT_DIGITS]),
    )
