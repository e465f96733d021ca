"""Threads for work that releases the GIL: decoding, resizing and reading."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

MAX_THREADS = 8
CHUNK = 32


def prefetch[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> Iterator[Result]:
    """`map`, run a few items ahead. Unlike `Executor.map`, its memory stays flat."""
    threads = threads or min(os.cpu_count() or 1, MAX_THREADS)
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def in_threads[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """`prefetch` for work so brief that handing over each item would cost as much."""
    for results in prefetch(lambda part: list(map(work, part)), chunks(items, CHUNK)):
        yield from results


def chunks[Item](items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
