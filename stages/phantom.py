"""Draw the synthetic radiographs that a fresh clone trains on."""

from pathlib import Path

from cxrstack.config import Config
from cxrstack.data.download import start_data_folder
from cxrstack.data.phantom import write_phantom
from cxrstack.files import write_text
from cxrstack.pipeline import artifacts
from cxrstack.pipeline.stage import run_stage


def main(config: Config) -> None:
    start_data_folder()
    if Path(config.data.path) == artifacts.PHANTOM:
        write_phantom(artifacts.PHANTOM, config.phantom)
    else:
        write_text(artifacts.PHANTOM / "unused.txt", "data.path names other images.\n")


run_stage(main)
