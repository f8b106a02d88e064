"""Trains each of Playground's environments for three updates, and exports its policy."""

import re
import statistics
import tempfile
from pathlib import Path

import tyro
from exam import watch
from measuring import cold_cache, report, report_setting

from surefoot.core.files import read_records
from surefoot.envs.adapters.brax.playground import import_playground
from surefoot.training.config import new_config

UPDATES = 3
# A checkpoint after each update keeps the evaluations from running beside the timed ones.
FLAGS = ["--checkpoint.seconds=0", "--evaluation.episodes=1", "--no-video", "--max-restarts=0"]


def trained(name: str, physics: str, worlds: int | None) -> dict:
    task, options = f"playground:{name}", {"learner.worlds": worlds} if worlds else {}
    learner = new_config(task, options).learner
    steps = UPDATES * learner.worlds * learner.horizon
    flags = [*FLAGS, f"--physics={physics}", f"--steps={steps}", f"--evaluation.every={steps}"]
    flags += [f"--{option}={value}" for option, value in options.items()]
    with cold_cache() as environment, tempfile.TemporaryDirectory() as scratch:
        try:
            seen = watch([task, *flags], Path(scratch, "run"), environment)
        except RuntimeError as error:
            message = str(error).strip().splitlines()[-1]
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


def main(
    names: tuple[str, ...] = (), every: int = 1, worlds: int | None = None, beside_mjx: bool = False
) -> None:
    """Run the benchmark, and print a line of JSON for each result.

    Args:
        every: Take one in so many environments, in the order of Playground's list.
        worlds: In place of the default number.
        beside_mjx: Also train each on mjx, with the same settings.
    """
    report_setting()
    rows = []
    for name in (names or import_playground().registry.ALL_ENVS)[::every]:
        row = trained(name, "native", worlds)
        if beside_mjx and "failure" not in row:
            theirs = trained(name, "mjx", worlds)
            row = {key: row[key] for key in ("first_update", "steps_per_second")} | {
                f"{key}_on_mjx": theirs[key] for key in ("first_update", "steps_per_second")
            }
            row["ratio"] = round(row["steps_per_second"] / theirs["steps_per_second"], 1)
        report(environment=name, **row)
        rows.append(row)
    figures = [key for key in ("first_update", "steps_per_second", "ratio") if key in rows[0]]
    medians = {key: statistics.median(row[key] for row in rows if key in row) for key in figures}
    report(environment="median", **{key: round(value, 2) for key, value in medians.items()})


if __name__ == "__main__":
    tyro.cli(main)
