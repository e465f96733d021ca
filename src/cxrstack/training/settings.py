"""One base model: a network, and how it is trained."""

from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from cxrstack.networks.precision import Precision
from cxrstack.networks.settings import NetworkSettings
from cxrstack.settings import Fraction
from cxrstack.training.augmentation import Augmentation
from cxrstack.training.schedules import OneCycle, Plateau, Restarts, Schedule


class ModelSettings(NetworkSettings):
    epochs: int = Field(default=10, ge=1, le=10_000)
    batch_size: int = Field(default=16, ge=2, le=4096)
    optimizer: Literal["adam", "muon", "sgd"] = "adam"
    learning_rate: PositiveFloat = 1e-3
    momentum: Fraction = 0.9  # of SGD and Muon, and Adam's first beta
    schedule: Schedule = OneCycle()
    keep: Literal["last", "best", "snapshots"] = "last"
    augmentation: Augmentation = Augmentation()
    views: PositiveInt | None = None
    revisit: float = Field(default=1, gt=0, le=1)
    precision: Precision = "auto"

    @property
    def chooses_on_validation(self) -> bool:
        return self.keep == "best" or isinstance(self.schedule, Plateau)

    @property
    def snapshot_epochs(self) -> list[int]:
        if self.keep == "snapshots" and isinstance(self.schedule, Restarts):
            return self.schedule.cycle_ends(self.epochs)
        return []

    def members(self, name: str) -> list[str]:
        """What this model adds to the ensemble: itself, or each of its snapshots."""
        return [f"{name}.snapshot{at + 1}" for at in range(len(self.snapshot_epochs))] or [name]

    @model_validator(mode="after")
    def _can_take_snapshots(self) -> Self:
        if self.keep == "snapshots" and not isinstance(self.schedule, Restarts):
            raise ValueError("keep=snapshots needs schedule.name=restarts")
        return self
