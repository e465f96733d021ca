"""Draw the synthetic radiographs that a fresh clone trains on."""

from pathlib import Path

from cxrstack.config import Config
from cxrstack.data.download import start_data_folder
from cxrstack.data.phantom import write_phantom
from cxrstack.pipeline import artifacts
from cxrstack.pipeline.stage import run_stage


def main(config: Config) -> None:
    start_data_folder()
    artifacts.PHANTOM.mkdir(parents=True, exist_ok=True)
    if Path(config.data.path) == artifacts.PHANTOM:
        write_phantom(artifacts.PHANTOM, config.phantom)


run_stage(main)
