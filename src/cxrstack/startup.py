"""Start and end a process of our own a third sooner."""

import atexit
import gc


def spare_the_collector() -> None:
    """It would walk the large libraries' objects again and again as they load, and at the end."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
