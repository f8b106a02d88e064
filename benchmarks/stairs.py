"""Trains the tasks for stairs and for getting up with their defaults, and scores each policy."""

import itertools
import sys
import tempfile
from pathlib import Path
from typing import Literal, get_args

import tyro
from exam import GO1, ROBOTS, examine, require_exam
from measuring import REFERENCES, evaluate, json_from, report, report_setting, train

Job = Literal["Go1WalkStairs", "Go1WalkStairsBlind", "G1WalkStairs", "Go1GetUp"]
SCENES = {"G1WalkStairs": "unitree_g1/scene_mjx.xml"}
RISES = (0.1, 0.15, 0.18)


def on_stairs(run: Path, scene: str) -> dict:
    policy = run / "policy.onnx"
    exam = sys.executable, REFERENCES / "stairs_exam.py", policy, ROBOTS / scene
    row = {f"crossed_at_{rise}": json_from(*exam, "--rise", rise)["crossed"] for rise in RISES}
    flat = examine(policy, scene)
    return row | {f"flat_{key}": flat[key] for key in ("falls", "speed_error", "turn_error")}


def main(
    jobs: tuple[Job, ...] = get_args(Job), seeds: tuple[int, ...] = (0,), keep: Path | None = None
) -> None:
    """Run the benchmark, and print a line of JSON for each result.

    Args:
        jobs: The blind one learns from the run of Go1WalkStairs with the same seed.
        keep: A directory for the runs. By default they are deleted.
    """
    require_exam()
    report_setting()
    with tempfile.TemporaryDirectory() as scratch:
        for job, seed in itertools.product(jobs, seeds):
            run = Path(keep or scratch, f"{job}-{seed}")
            teacher = ["--teacher", str(run.with_name(f"Go1WalkStairs-{seed}"))]
            seconds = train(job, seed, run, *teacher * job.endswith("Blind"))["seconds"]
            if job == "Go1GetUp":
                result = evaluate(run, 100)  # whose rate leaves out episodes that blew up
                score = {"stood_of_100": round((100 - result["diverged"]) * result["success_rate"])}
            else:
                score = on_stairs(run, SCENES.get(job, GO1))
            report(task=job, seed=seed, seconds=seconds, **score)


if __name__ == "__main__":
    tyro.cli(main)
