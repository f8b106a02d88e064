"""Go1Walk's speed and memory, with more and more worlds, and over a long run."""

import statistics
import tempfile
import time

import psutil
import tyro
from measuring import report, report_setting

import surefoot


class EnoughError(Exception):
    pass


def follow(options: dict, seconds: float) -> list[tuple[float, float]]:
    """Steps a second, and the gigabytes of all its processes, after each update but the first."""
    samples, moments = [], []

    def note(progress: surefoot.Progress) -> None:
        if progress.phase != "training":
            return
        family = psutil.Process(), *psutil.Process().children(recursive=True)
        memory = sum(member.memory_info().rss for member in family) / 1e9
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


def main(worlds: tuple[int, ...] = (512, 1024, 2560, 5120), minutes: float = 60) -> None:
    report_setting()
    for count in worlds:
        rates, memory = zip(*follow({"learner.worlds": count}, 6), strict=True)
        step = round(1e6 / statistics.median(rates), 1)
        report(worlds=count, microseconds_a_step=step, gigabytes=round(max(memory), 2))
    if minutes:
        memory = [gigabytes for _, gigabytes in follow({}, 60 * minutes)]
        size = len(memory) // 4
        quarters = (statistics.median(memory[n * size : (n + 1) * size]) for n in range(4))
        report(minutes=minutes, gigabytes_in_each_quarter=[round(each, 3) for each in quarters])


if __name__ == "__main__":
    tyro.cli(main)
