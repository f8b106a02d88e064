"""How long do the README's commands and CI take, in a fresh clone with nothing compiled?"""

import os
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.commands import kept
from benchmarks.harness.exams import REFERENCES
from benchmarks.harness.results import fresh_clone

COMMANDS = {"demo": ["make", "demo"], "test": ["make", "test"], "ci": [".ci/run"]}


@benchmark(job=tuple(COMMANDS))
def development(job: str) -> Row:
    with tempfile.TemporaryDirectory() as scratch, kept(f"{job}.log").open("w") as log:
        folder = fresh_clone(Path(scratch, "clone"))
        environment = {name: own for name, own in os.environ.items() if name != "PYTHONPATH"} | {
            "XDG_CACHE_HOME": f"{scratch}/cache",  # of uv and pip too
            "SUREFOOT_REFERENCES": str(REFERENCES),
        }
        started = time.monotonic()
        if subprocess.call(COMMANDS[job], cwd=folder, env=environment, stdout=log, stderr=log):
            raise SystemExit(f"It failed. See {log.name}")
        minutes = (time.monotonic() - started) / 60
    return {"command": f"`{' '.join(COMMANDS[job])}`", "minutes": round(minutes, 1)}
