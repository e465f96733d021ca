"""A local page with pictures of what the audit found. It shows patients, so it is never logged."""

from pathlib import Path

import pandas as pd
from PIL import Image

from cxrstack.data.audit.findings import Findings, summary
from cxrstack.data.images.framing import Pixels
from cxrstack.pages import embedded, write_page

MOST_GROUPS, MOST_IN_A_GROUP = 500, 40


def write_sheet(path: Path, findings: Findings, images: pd.DataFrame, thumbnails: Pixels) -> None:
    readable = images[images.pixel_hash != ""]
    rows = dict(zip(readable.path, readable.index, strict=True))

    def picture(file: str) -> str:
        return embedded(Image.fromarray(thumbnails[rows[file]]))

    sections = {
        "Twins with different labels": findings["label_conflicts"],
        "Twins": findings["twin_groups"],
        "Likely repeat exposures of one patient": findings["same_chest"],
        "Blank": [[file] for file in findings["blank"]],
        "Possibly inverted": [[file] for file in findings["inverted"]],
        "Odd-sized": [[file] for file in findings["odd_sized"]],
    }
    limits = {"most_groups": MOST_GROUPS, "most_in_a_group": MOST_IN_A_GROUP}
    lines = summary(findings)
    write_page(path, __file__, lines=lines, sections=sections, picture=picture, **limits)
