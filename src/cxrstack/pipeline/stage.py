"""What every stage script has in common."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil
from filelock import FileLock

from cxrstack.config import Config, check, read_params
from cxrstack.data.download import refuse_linked_data
from cxrstack.errors import UserError, explained
from cxrstack.files import digest, write_text
from cxrstack.pipeline import artifacts
from cxrstack.pipeline.project import refuse_other_code
from cxrstack.pipeline.reproducing import LAST_ERROR

LOCKS = Path(".dvc/tmp/stages")
GRACE_SECONDS = 5


def run_stage(main: Callable[..., None]) -> None:
    """Call `main(config, *arguments)`. All settings are checked first, whichever stage this is."""
    with explained():
        threading.Thread(target=_end_with, args=[_dvc_process()], daemon=True).start()
        # Killing DVC leaves its stage running for a moment, and a rerun must wait for that one.
        with FileLock(LOCKS / digest(sys.argv)):
            try:
                config = check(read_params(), Config)
                refuse_linked_data()
                refuse_other_code()
                artifacts.remove_stale(config)
                main(config, *sys.argv[1:])
            except UserError as error:  # for a sweep's table
                write_text(LAST_ERROR, str(error))
                raise


def _dvc_process() -> psutil.Process:
    """The parent, or the one above the shell that DVC started."""
    process = psutil.Process().parent()
    with suppress(psutil.Error):
        while "DVC_STAGE" in process.environ():
            process = process.parent()
    return process


def _end_with(parent: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    signal.raise_signal(signal.SIGINT)  # as Ctrl-C, so that the MLflow run is closed
    time.sleep(GRACE_SECONDS)
    os._exit(1)
