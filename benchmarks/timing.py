"""Times contenders in turn, so that a change in the machine's speed falls on all of them."""

import gc
import time
from collections.abc import Callable
from typing import Any


def interleaved(
    repeats: int, *contenders: Callable[[], Any]
) -> tuple[list[list[float]], list[Any]]:
    """Each contender's seconds in each run, and what it returned. A first run warms up."""
    results = [contender() for contender in contenders]
    seconds: list[list[float]] = [[] for _ in contenders]
    for _ in range(repeats):
        for contender, own in zip(contenders, seconds, strict=True):
            gc.collect()
            gc.freeze()
            start = time.process_time()
            contender()
            own.append(time.process_time() - start)
            gc.unfreeze()
    return seconds, results


def microseconds(seconds: list[float], count: int) -> list[float]:
    return [own / count * 1e6 for own in seconds]
