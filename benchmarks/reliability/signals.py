"""Hits supervised trainings with real signals at random moments. Each must end as if untouched."""

import collections
import contextlib
import itertools
import os
import random
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.commands import SUREFOOT
from surefoot import Guard
from surefoot.core.files import read_records
from surefoot.training import tensor_files

SIGNALS = (signal.SIGKILL, signal.SIGSEGV, signal.SIGABRT, signal.SIGSTOP)
TRAIN = [
    *(*SUREFOOT, "train", "CartpoleBalance", "--steps", "300000", "--task.episode-length", "200"),
    *("--checkpoint.seconds", "0", "--stall-timeout", "10", "--no-video"),
]
MARK = "SUREFOOT_BENCHMARK_RUN"


def launch(out: Path) -> psutil.Popen:
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return psutil.Popen([*TRAIN, "--out", out], env=os.environ | {MARK: str(out)}, **quiet)


def workers(guard: psutil.Popen) -> Iterator[psutil.Process]:
    """Each attempt's worker, as it appears."""
    seen = set()
    while guard.poll() is None:
        with contextlib.suppress(psutil.Error):
            for child in set(guard.children(recursive=True)) - seen:
                if child.cmdline()[-2:-1] == ["surefoot.worker"]:
                    seen.add(child)
                    yield child
        time.sleep(0.02)


def outcome(run: Path) -> tuple:
    last, _ = tensor_files.load(max(run.glob("checkpoints/*.safetensors")))
    best, _ = tensor_files.load(run / "best/policy.safetensors")
    weights = [{name: array.tobytes() for name, array in file.items()} for file in (last, best)]
    lines = read_records(run / "metrics.jsonl")
    metrics = [{k: v for k, v in line.items() if not k.startswith("time/")} for line in lines]
    return weights, metrics, (run / "policy.onnx").exists()


def left_behind(out: Path) -> int:
    everyone = psutil.process_iter(["environ"])
    return sum((process.info["environ"] or {}).get(MARK) == str(out) for process in everyone)


@benchmark(seed=range(4), hits=[25])
def signals(seed: int, hits: int) -> Row:
    dice, numbers, landed = random.Random(seed), itertools.cycle(SIGNALS), collections.Counter()
    totals, kinds = collections.Counter(), collections.Counter()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["SUREFOOT_CACHE_DIR"] = f"{scratch}/cache"
        for name in ("warm-up", "undisturbed"):
            started = time.monotonic()
            launch(Path(scratch, name)).wait()
        lifetime, expected = time.monotonic() - started, outcome(Path(scratch, "undisturbed"))

        while landed.total() < hits:
            out = Path(scratch, str(totals["runs"]))
            guard = launch(out)
            # More hits than this with no progress between them would rightly end the run.
            allowed = min(Guard().max_restarts, hits - landed.total())
            for worker in itertools.islice(workers(guard), allowed):
                with contextlib.suppress(psutil.TimeoutExpired):
                    guard.wait(dice.uniform(0, lifetime))
                with contextlib.suppress(psutil.Error):
                    if worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE:
                        worker.send_signal(number := next(numbers))
                        landed[number.name] += 1
            finished = guard.wait() == 0
            identical = finished and outcome(out) == expected
            totals.update(
                runs=1, finished=finished, identical=identical, processes_left=left_behind(out)
            )
            kinds.update(line["kind"] for line in read_records(out / "incidents.jsonl"))
    return {**totals, "signals": landed, "incidents": kinds}
