"""List the images, and decode each into the work cache."""

from pathlib import Path

from cxrstack.config import Config
from cxrstack.data.ingest import ingest, masks_digest, refuse_unreadable
from cxrstack.data.phantom import is_synthetic
from cxrstack.data.sources.listing import list_images
from cxrstack.data.sources.watching import refuse_unwatched
from cxrstack.files import write_json
from cxrstack.pipeline import artifacts
from cxrstack.pipeline.stage import run_stage


def main(config: Config) -> None:
    listing = list_images(config.data)
    refuse_unwatched(listing, config.data)
    images, _ = ingest(listing, artifacts.store(config), config.data.patients)
    if config.data.unreadable == "stop":
        refuse_unreadable(images)
    synthetic = is_synthetic(Path(config.data.path))
    facts = {"synthetic": synthetic, "masks": masks_digest(images)}
    write_json(artifacts.INGESTED, facts | {"images": images.to_dict("list")})


run_stage(main)
