"""Messages and progress bars. They go to standard error, which leaves standard output for data."""

import time
from collections.abc import Iterable, Iterator

from rich.console import Console
from tqdm import tqdm

LOG_INTERVAL_SECONDS = 30

# Markup is off so that a file or class name is printed as it is.
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    console.print(message)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def progress[Item](items: Iterable[Item], title: str, total: int) -> Iterator[Item]:
    """Show the time left: as a bar in a terminal, as an occasional line in a log."""
    if console.is_terminal:
        layout = "{desc} {percentage:3.0f}% |{bar}| {remaining} left"
        yield from tqdm(items, title, total, leave=False, delay=0.5, bar_format=layout)
        return
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if done == 1:  # which may have traced a graph, and says nothing of the pace
            started = reported = now
        elif now - reported > LOG_INTERVAL_SECONDS:
            reported = now
            left = (now - started) * (total - done) / (done - 1)
            say(f"{title}: {done / total:.0%}, {duration(left)} left")
