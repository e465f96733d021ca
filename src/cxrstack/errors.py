"""The one exception that reaches users as a sentence instead of a traceback."""

from collections.abc import Iterable
from itertools import islice


class UserError(Exception):
    """A problem that the user can cure. The message names the file or setting, and the cure."""


def some_of(items: Iterable[object], most: int = 5) -> str:
    """List the first few items for a message."""
    shown = [str(item) for item in islice(items, most + 1)]
    return ", ".join(shown[:most]) + (" and more" if len(shown) > most else "")
