"""Problems that reach users as a sentence instead of a traceback."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

INTERRUPTED = 130


class UserError(Exception):
    """A problem that the user can cure. The message names the file or setting, and the cure."""


def some_of(items: Iterable[object], most: int = 5) -> str:
    """List the first few items for a message."""
    shown = [str(item) for item in islice(items, most + 1)]
    return ", ".join(shown[:most]) + (" and more" if len(shown) > most else "")


@contextmanager
def explained() -> Iterator[None]:
    """Around a whole command: end it with one sentence for what is no fault of the code."""
    try:
        yield
    except UserError as error:
        sys.exit(f"Error: {error}")
    except BrokenPipeError:  # a reader such as `head` has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        sys.exit(f"Error: {error}: see to that, and run the same command again.")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
