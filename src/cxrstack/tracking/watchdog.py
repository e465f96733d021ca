"""A small process that closes a run if the run's own process is killed."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from cxrstack.tracking import SERVER_VARIABLE


@contextmanager
def watched(store: str, run_id: str) -> Iterator[None]:
    with subprocess.Popen(
        [sys.executable, "-m", __name__, run_id],
        env=os.environ | {SERVER_VARIABLE: store},
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # so that a signal to the whole job spares it
    ) as watchdog:
        try:
            yield
        finally:
            watchdog.kill()


if __name__ == "__main__":
    sys.stdin.read()  # which ends only when the other end has died

    from mlflow import MlflowClient

    client = MlflowClient()
    if client.get_run(sys.argv[1]).info.status == "RUNNING":
        client.set_terminated(sys.argv[1], "KILLED")
