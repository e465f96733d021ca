"""Where a run's images came from and where they went, in counts. It names no file."""

from dataclasses import dataclass
from typing import Self

import pandas as pd

from cxrstack.data.audit.findings import Findings
from cxrstack.data.dataset import Dataset

SPLITS = ["train", "checkpoint", "holdout", "test"]


@dataclass(frozen=True)
class Provenance:
    synthetic: bool
    hash: str
    readable: int
    left_out: dict[str, int]
    parts: pd.DataFrame  # for each split, its images of each class and then its groups
    patients: int
    without_patient: int
    twins: int
    classes_by_source: list[int]
    source_accuracy: float | None  # balanced, of guessing the label from the source
    leaked: int

    @classmethod
    def of(cls, dataset: Dataset, audit: Findings) -> Self:
        rows = dataset.rows
        parts = pd.crosstab(rows.split, rows.label).assign(
            groups=rows.groupby("split").group.nunique()
        )
        left_out = {"unreadable": audit["unreadable"], **audit["left_out"]}
        test = rows.split == "test"
        return cls(
            synthetic=dataset.synthetic,
            hash=dataset.hash,
            readable=audit["images"],
            left_out={reason: len(paths) for reason, paths in left_out.items() if paths},
            parts=parts.loc[[split for split in SPLITS if split in parts.index]],
            patients=audit["patients"],
            without_patient=audit["images_without_patient"],
            twins=sum(map(len, audit["twin_groups"])),
            classes_by_source=list(map(len, audit["sources"].values())),
            source_accuracy=(audit["source_predicts_label"] or {}).get("balanced_accuracy"),
            leaked=int(rows.group[test].isin(rows.group[~test]).sum()),
        )

    @property
    def one_class_a_source(self) -> bool:
        return len(self.classes_by_source) > 1 and max(self.classes_by_source) == 1
