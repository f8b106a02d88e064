"""The GPU check: what only a card can show, most valuable first, within a quarter of an hour.

Each check runs in a process of its own, under a deadline, and adds its results to results.jsonl as
it gets them. `checks.py` has the checks.
"""

import collections
import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tyro

from benchmarks.harness.exams import ROBOTS
from surefoot.core import machine
from surefoot.core.errors import unknown_name
from surefoot.core.files import append_record, read_records
from surefoot.guard.deadline import run_until

# Each check with the most seconds that it may take. Those of one stage run side by side, so a
# check that measures speed has a stage to itself.
STAGES = [
    {"setting": 60},
    {"go1_cold": 360},
    {"go1_exam": 90},
    dict.fromkeys(
        (
            *("doctor", "tests", "mjx", "portable"),
            *("joystick", "cartpole", "pixels", "fr3", "study", "g1", "pick"),
        ),
        240,
    ),
    {"joystick_speed": 120},
    {"playground_speed": 180},
    {"go1_warm": 150},
    {"renderer": 90},
    {"graph_mode": 60},
    {"precision": 60},
]
FEWEST_SECONDS = 15
# On a CPU, Warp's compiler and its kernels share a few cores.
REHEARSAL_PATIENCE = 4


def main(
    out: Path | None = None,
    minutes: float | None = None,
    only: tuple[str, ...] = (),
    rehearse: bool = False,
) -> None:
    """Check training on a GPU. docs/reference/scaling.md names the checks.

    Args:
        out: A directory for the results, runs and caches. By default, a new one under ./runs.
        minutes: For everything: 15, or 60 in a rehearsal. What is not reached is recorded as such.
        only: Run just these checks, as with the same --out after an earlier run was out of time.
        rehearse: Go through it all on a CPU, with a few worlds. The figures then mean nothing.
    """
    if minutes is not None and not minutes > 0:
        raise SystemExit(f"--minutes must be above 0, not {minutes}.")
    known = [name for stage in STAGES for name in stage]
    for name in set(only) - set(known):
        raise SystemExit(str(unknown_name("check", name, known, list_all=True)))
    patience = REHEARSAL_PATIENCE if rehearse else 1
    deadline = time.monotonic() + 60 * (minutes or 15 * patience)
    out = (out or Path("runs", time.strftime("gpu-check-%Y%m%d-%H%M%S"))).absolute()
    out.mkdir(parents=True, exist_ok=True)
    results = out / "results.jsonl"
    print(f"Results go to {results}.", flush=True)
    # A cache that starts cold, and that later checks share.
    environment = os.environ | {"SUREFOOT_CACHE_DIR": str(out / "cache")}
    environment |= {"WARP_CACHE_PATH": str(out / "cache/warp")}
    if ROBOTS.is_dir():  # or Playground would download them
        environment.setdefault("MENAGERIE_ROOT", str(ROBOTS))
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)

    def run(name: str, limit: float) -> str:
        earlier = len(read_records(results))
        seconds = min(patience * limit, deadline - time.monotonic())
        verdict: dict = {"outcome": "not reached"}
        if seconds >= FEWEST_SECONDS:
            words = [sys.executable, "-m", "benchmarks.gpu.checks", name, out]
            words += ["--rehearse"] * rehearse
            ended = run_until(seconds, list(map(str, words)), environment)
            (out / f"{name}.log").write_text(ended.output)
            outcome = {0: "passed", None: "out of time"}.get(ended.status, "failed")
            verdict = {"outcome": outcome, "seconds": round(ended.seconds)}
            verdict |= {"error": ended.last_error} if outcome == "failed" else {}
        append_record(results, {"check": name} | verdict)
        lines = [line for line in read_records(results)[earlier:] if line["check"] == name]
        print("\n".join(map(json.dumps, lines)), flush=True)
        return verdict["outcome"]

    outcomes: list[str] = []
    with ThreadPoolExecutor(max(2, machine.cores() * 2 // 3)) as pool:
        for stage in STAGES:
            names = [name for name in stage if name in (*(only or stage), "setting")]
            outcomes += pool.map(run, names, map(stage.get, names))
            if outcomes[0] == "failed":  # there is no card
                break
    print(
        ", ".join(f"{count} {outcome}" for outcome, count in collections.Counter(outcomes).items())
    )
    sys.exit(set(outcomes) != {"passed"})


if __name__ == "__main__":
    tyro.cli(main)
