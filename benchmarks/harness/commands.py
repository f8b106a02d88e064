"""Whole commands, timed from outside with a cold cache."""

import contextlib
import dataclasses
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from benchmarks.harness.results import ROOT, source
from surefoot.core.run_directory import RunDirectory

SUREFOOT = [sys.executable, "-m", "surefoot"]
# Not the episodes on which the best policy was picked.
HELD_OUT_SEED = 1234


@contextlib.contextmanager
def cold_cache() -> Iterator[dict[str, str]]:
    """An environment in which nothing has been compiled."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"SUREFOOT_CACHE_DIR": cache}
        environment.pop("JAX_COMPILATION_CACHE_DIR", None)
        yield environment


def kept(name: str) -> Path:
    """A place for what a benchmark leaves behind, apart for each version of the source."""
    folder = ROOT / "runs/benchmarks" / source()
    folder.mkdir(parents=True, exist_ok=True)
    return folder / name


@dataclasses.dataclass(frozen=True)
class Trained:
    path: Path
    seconds: int
    gigabytes: float
    """The peak, summed over the command's processes."""

    @property
    def policy(self) -> Path:
        return RunDirectory(self.path).policy


def trained(task: str, seed: int, *flags: object) -> Trained:
    """The run of `surefoot train` with these arguments. Benchmarks that need the same share it."""
    words = [word.name if isinstance(word, Path) else str(word) for word in (task, *flags, seed)]
    out = kept(re.sub(r"[^\w.=-]", "_", " ".join(words)))
    cost = out / "cost.json"
    if not cost.exists():
        shutil.rmtree(out, ignore_errors=True)  # the time of a run that was cut short is unknown
        command = [*SUREFOOT, "train", task, *flags, "--seed", seed, "--out", out]
        cost.write_text(json.dumps(_cost_of(command, out.with_name(f"{out.name}.log"))))
    return Trained(out, **json.loads(cost.read_text()))


def _cost_of(command: Sequence[object], log: Path) -> dict[str, float]:
    with cold_cache() as environment, log.open("w") as file:
        started, peak = time.monotonic(), 0
        process = psutil.Popen([*map(str, command)], env=environment, stdout=file, stderr=file)
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                peak = max(peak, memory_of(process))
            time.sleep(0.25)
    if process.returncode:
        raise SystemExit(log.read_text())
    return {"seconds": round(time.monotonic() - started), "gigabytes": round(peak / 1e9, 2)}


def memory_of(process: psutil.Process) -> int:
    """In bytes, with all its descendants."""
    return sum(each.memory_info().rss for each in (process, *process.children(recursive=True)))


def json_from(*command: object) -> dict:
    words = [str(word) for word in command]
    output = subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output.splitlines()[-1])


def evaluate(run: Path, episodes: int = 128, physics: str | None = None) -> dict:
    flags = ["--episodes", episodes, "--seed", HELD_OUT_SEED, "--json"]
    flags += ["--physics", physics] if physics else []
    return json_from(*SUREFOOT, "eval", run, *flags)
