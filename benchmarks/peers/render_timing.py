"""The one stopwatch for both renderers. It imports nothing that the peer's environment lacks."""

import statistics
import time
from collections.abc import Callable

WORLDS = 512
SIZE = (64, 64)


def timed(draw: Callable[[], object], worlds: int) -> dict[str, float]:
    """The median of 9 batches, after one that compiles."""
    draw()
    seconds, busy = [], time.process_time()
    for _ in range(9):
        started = time.perf_counter()
        draw()
        seconds.append(time.perf_counter() - started)
    return {
        "frames_per_second": round(worlds / statistics.median(seconds)),
        "cores_used": round((time.process_time() - busy) / sum(seconds), 1),
    }
