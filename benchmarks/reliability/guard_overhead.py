"""What `surefoot run` costs."""

import statistics
import subprocess
import sys
import time

import psutil

from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.commands import SUREFOOT

GUARD = [*SUREFOOT, "run", "--"]

# Prints and reports 20 times a second, more often than training does.
WORK = """
import time, jax
from surefoot.core.messages import send
step = jax.jit(lambda x: jax.numpy.tanh(x @ x))
x = step(jax.random.normal(jax.random.key(0), (128, 128)))
print(flush=True)
steps, started = 0, time.monotonic()
for report in range(1, 201):
    while time.monotonic() - started < report / 20:
        x, steps = step(x).block_until_ready(), steps + 1
    send("progress", step=steps)
    print(steps / (time.monotonic() - started), flush=True)
time.sleep(0.5)
"""


def seconds_to_run(command: list[str]) -> float:
    started = time.monotonic()
    subprocess.run(command, check=True)
    return time.monotonic() - started


def work(prefix: list[str]) -> tuple[float, float]:
    """Steps per second, and the share of one core that the outermost process used meanwhile."""
    with psutil.Popen([*prefix, sys.executable, "-c", WORK], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        before, started = sum(process.cpu_times()[:2]), time.monotonic()
        rates = [float(process.stdout.readline()) for _ in range(200)]
        return rates[-1], (sum(process.cpu_times()[:2]) - before) / (time.monotonic() - started)


@benchmark()
def guard_overhead() -> Row:
    nothing = [sys.executable, "-c", "pass"]
    added = [seconds_to_run(GUARD + nothing) - seconds_to_run(nothing) for _ in range(21)]
    pairs = [(work([]), work(GUARD)) for _ in range(5)]
    ratios = sorted(guarded[0] / alone[0] for alone, guarded in pairs)
    return {
        "seconds_added": round(statistics.median(added), 2),
        "share_of_a_core": f"{statistics.median(guarded[1] for _, guarded in pairs):.1%}",
        "relative_throughput": f"{ratios[2]:.2f}, from {ratios[0]:.2f} to {ratios[-1]:.2f}",
    }
