"""Go1Walk's speed and memory, with more and more worlds."""

import statistics
import tempfile
import time

import psutil

import surefoot
from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.commands import memory_of


class EnoughError(Exception):
    pass


def follow(options: dict, seconds: float) -> list[tuple[float, float]]:
    """Steps a second, and the gigabytes of its worker, after each update but the first."""
    samples, moments = [], []

    def note(progress: surefoot.Progress) -> None:
        if progress.phase != "training":
            return
        memory = sum(map(memory_of, psutil.Process().children())) / 1e9
        samples.append((progress.metrics["time/steps_per_second"], memory))
        moments.append(time.monotonic())
        if len(samples) > 4 and moments[-1] - moments[0] > seconds:
            raise EnoughError

    with tempfile.TemporaryDirectory() as out:
        try:
            surefoot.train(
                "Go1Walk", steps=10**10, out=out, options=options, on_progress=note, quiet=True
            )
        except EnoughError:
            return samples[1:]
    raise AssertionError("the run ended early")


@benchmark(worlds=[512, 1024, 2560, 5120])
def more_worlds(worlds: int) -> Row:
    rates, memory = zip(*follow({"learner.worlds": worlds}, 6), strict=True)
    step = round(1e6 / statistics.median(rates), 1)
    return {"microseconds_a_step": step, "gigabytes": round(max(memory), 2)}
