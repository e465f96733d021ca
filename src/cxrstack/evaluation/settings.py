"""What a user can ask of the report."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from cxrstack.settings import Settings

Prevalences = Annotated[
    tuple[Annotated[float, Field(gt=0, lt=1)], ...],
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given]),
]


class ReportSettings(Settings):
    prevalence: Prevalences = (0.01, 0.05, 0.2)
    sample: int = Field(default=300, ge=10)
