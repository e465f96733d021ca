"""Have DVC run stages, in the repo that is the working folder."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cxrstack.errors import INTERRUPTED, UserError

LAST_ERROR = Path(".dvc/tmp/last-error.txt")


class StageFailed(UserError):
    """The stage has said why already."""


@contextmanager
def opened(**options: Any) -> Iterator[Any]:
    from dvc.exceptions import DvcException
    from dvc.repo import Repo
    from dvc.stage.exceptions import StageCmdFailedError

    logging.getLogger("dvc").setLevel(logging.WARNING)
    # The stages call `python`, which must be this one.
    if not os.environ["PATH"].startswith(here := os.path.dirname(sys.executable) + os.pathsep):
        os.environ["PATH"] = here + os.environ["PATH"]
    try:
        with Repo(**options) as repo:
            repo.scm_context.quiet = True
            yield repo
    except DvcException as error:
        if isinstance(error.__cause__, StageCmdFailedError):
            status = int(str(error.__cause__).split()[-1])
            if status == INTERRUPTED:
                raise KeyboardInterrupt from None
            if status == 1:
                said = LAST_ERROR.read_text("utf-8") if LAST_ERROR.exists() else f"DVC {error}."
                raise StageFailed(said) from error
        raise UserError(f"DVC stopped: {error} {error.__cause__ or ''}") from error


def reproduce(repo: Any, *stages: str) -> None:
    """The whole pipeline, or else just these stages in this order."""
    LAST_ERROR.unlink(missing_ok=True)
    repo.reproduce(list(stages), single_item=bool(stages))
