"""A local page with pictures of what the audit found. It shows patients, so it is never logged."""

import base64
import io
from pathlib import Path

import pandas as pd
from jinja2 import Environment
from PIL import Image

from cxrstack.data.audit.findings import Findings, summary
from cxrstack.data.images.framing import Pixels
from cxrstack.files import write_text

MOST_GROUPS, MOST_IN_A_GROUP = 500, 40


def write_sheet(path: Path, findings: Findings, images: pd.DataFrame, thumbnails: Pixels) -> None:
    readable = images[images.pixel_hash != ""]
    rows = dict(zip(readable.path, readable.index, strict=True))

    def picture(file: str) -> str:
        saved = io.BytesIO()
        Image.fromarray(thumbnails[rows[file]]).save(saved, "JPEG", quality=90)
        return base64.b64encode(saved.getvalue()).decode()

    sections = {
        "Twins with different labels": findings["label_conflicts"],
        "Twins": findings["twin_groups"],
        "Likely repeat exposures of one patient": findings["same_chest"],
        "Blank": [[file] for file in findings["blank"]],
        "Possibly inverted": [[file] for file in findings["inverted"]],
        "Odd-sized": [[file] for file in findings["odd_sized"]],
    }
    template = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    page = Environment(autoescape=True, trim_blocks=True).from_string(template)
    limits = {"most_groups": MOST_GROUPS, "most_in_a_group": MOST_IN_A_GROUP}
    write_text(
        path, page.render(limits, lines=summary(findings), sections=sections, picture=picture)
    )
