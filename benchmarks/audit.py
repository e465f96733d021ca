"""`cxrstack audit` beside cleanvision on one folder.

uv run --group benchmarks python benchmarks/audit.py DATA
"""

import sys
import tempfile
from pathlib import Path

from common import CXRSTACK, measure

from cxrstack.files import read_json

PEER = """
import json, sys
from cleanvision import Imagelab
lab = Imagelab(data_path=sys.argv[1], verbose=False)
lab.find_issues(verbose=False)
sets = lab.info["exact_duplicates"]["sets"] + lab.info["near_duplicates"]["sets"]
json.dump(sets, open(sys.argv[2], "w"))
"""

if __name__ == "__main__":
    data = str(Path(sys.argv[1]).resolve())
    with tempfile.TemporaryDirectory() as folder:
        ours, theirs = Path(folder) / "ours.json", Path(folder) / "theirs.json"
        our_cost = measure([CXRSTACK, "audit", data, "--json"], output=ours)
        their_cost = measure([sys.executable, "-c", PEER, data, str(theirs)])
        found, flagged = (
            {path for twins in groups for path in twins}
            for groups in (read_json(ours)["twin_groups"], read_json(theirs))
        )
    print(f"cxrstack: {our_cost}, {len(found)} images with a twin")
    print(
        f"cleanvision: {their_cost}, {len(flagged)}, of which cxrstack lacks {len(flagged - found)}"
    )
    print(f"ratio of the times: {their_cost.seconds / our_cost.seconds:.1f}")
