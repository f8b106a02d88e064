"""Trains each of Playground's environments for three updates, and exports its policy."""

import re
import statistics
import tempfile
from pathlib import Path

from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.commands import cold_cache
from benchmarks.harness.results import versions
from benchmarks.harness.watching import watch
from surefoot.core.files import read_records
from surefoot.envs.adapters.brax.playground import import_playground
from surefoot.training.config import new_config

ENVIRONMENTS = import_playground().registry.ALL_ENVS
SAMPLE = ENVIRONMENTS[::9]
UPDATES = 3
# A checkpoint after each update keeps the evaluations from running beside the timed ones.
FLAGS = ["--checkpoint.seconds=0", "--evaluation.episodes=1", "--no-video", "--max-restarts=0"]


def require_own_fault(message: str) -> None:
    """A robot that this machine lacks says nothing about its environment."""
    if "Menagerie" in message:
        raise SystemExit(message)


def briefly_trained(name: str, physics: str) -> Row:
    task = f"playground:{name}"
    learner = new_config(task, {}).learner
    steps = UPDATES * learner.worlds * learner.horizon
    flags = [*FLAGS, f"--physics={physics}", f"--steps={steps}", f"--evaluation.every={steps}"]
    with cold_cache() as environment, tempfile.TemporaryDirectory() as scratch:
        try:
            seen = watch([task, *flags], Path(scratch, "run"), environment)
        except RuntimeError as error:
            message = str(error).strip().splitlines()[-1]
            require_own_fault(message)
            return {"failure": re.sub(r"\S*/site-packages/", "", message)}
        lines = read_records(seen.run.metrics)
        return {
            "first_update": seen.first_update,
            "steps_per_second": round(
                statistics.mean(x["time/steps_per_second"] for x in lines[1:])
            ),
            "blow_ups": round(sum(line["train/diverged"] for line in lines)),
            "exported": seen.run.policy.exists(),
        }


@benchmark(environment=ENVIRONMENTS, median=True)
def coverage(environment: str) -> Row:
    return briefly_trained(environment, "native") | {"peers": versions("playground")}


@benchmark(environment=SAMPLE, median=True)
def beside_mjx(environment: str) -> Row:
    ours, theirs = (briefly_trained(environment, physics) for physics in ("native", "mjx"))
    if failure := ours.get("failure") or theirs.get("failure"):
        return {"failure": failure}
    figures = "first_update", "steps_per_second"
    return {
        **{key: ours[key] for key in figures},
        **{f"{key}_on_mjx": theirs[key] for key in figures},
        "ratio": round(ours["steps_per_second"] / theirs["steps_per_second"], 1),
        "peers": versions("playground"),
    }
