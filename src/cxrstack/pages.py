"""Self-contained web pages, in which a user's text stays text."""

import base64
import io
from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined
from PIL import Image

from cxrstack.files import write_text


def write_page(path: Path, module: str, /, **values: Any) -> None:
    """The template is the .html file beside `module`, which is a `__file__`."""
    environment = Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined
    )
    template = Path(module).with_suffix(".html").read_text("utf-8")
    write_text(path, environment.from_string(template).render(values))


def embedded(picture: Image.Image | Path) -> str:
    """A picture, or a PNG file, as a `data:` address."""
    if isinstance(picture, Path):
        return f"data:image/png;base64,{base64.b64encode(picture.read_bytes()).decode()}"
    picture.save(saved := io.BytesIO(), "JPEG", quality=90)
    return f"data:image/jpeg;base64,{base64.b64encode(saved.getvalue()).decode()}"
