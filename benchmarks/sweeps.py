"""The ready-made sweeps, in a repo that has one finished run of the default recipe.

python benchmarks/sweeps.py REPO [meta-rates] [base-rates]
"""

import sys
from pathlib import Path

from common import CXRSTACK, measure

from cxrstack.files import read_json

repo = Path(sys.argv[1])


def views() -> int:
    return len(list(repo.glob(".cache/activations/*")))


def trainings() -> set[str]:
    files = repo.glob("mlruns/artifacts/*/artifacts/checkpoints/training.json")
    return {each["key"] for each in map(read_json, files) if "device" in each}


for name in sys.argv[2:] or ["meta-rates", "base-rates"]:
    kept, trained = views(), trainings()
    cost = measure([CXRSTACK, "run", "-m", f"sweep={name}"], repo)
    print(
        f"{name}: {cost}; {len(trainings() - trained)} networks trained; "
        f"{views() - kept} views through a frozen front, beside the {kept:,} that were kept"
    )
