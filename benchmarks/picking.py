"""Trains the picking tasks with their defaults, and scores the exports on the arms' own files."""

import itertools
import sys
import tempfile
from pathlib import Path
from typing import Literal, get_args

import tyro
from exam import ROBOTS, require_exam
from measuring import REFERENCES, evaluate, json_from, report, report_setting, train

Task = Literal["PandaPick", "So101Pick", "PandaPickPixels"]
# The exam's own area is the Panda's, and lies beyond the SO-101's reach.
SCENES = {
    "PandaPick": ["franka_emika_panda/mjx_single_cube.xml"],
    "So101Pick": [
        "robotstudio_so101/scene_box.xml",
        *("--patch", "0.15", "0.3", "-0.15", "0.15", "--heights", "0.08", "0.2"),
    ],
}


def main(
    tasks: tuple[Task, ...] = get_args(Task),
    seeds: tuple[int, ...] = (0,),
    keep: Path | None = None,
) -> None:
    """Run the benchmark, and print a line of JSON for each result.

    Args:
        tasks: PandaPickPixels learns from the PandaPick run before it, or from one that was kept.
        keep: A directory for the runs. By default they are deleted.
    """
    require_exam()
    report_setting()
    with tempfile.TemporaryDirectory() as scratch:
        for task, seed in itertools.product(tasks, seeds):
            run, teacher = (Path(keep or scratch, f"{name}-{seed}") for name in (task, "PandaPick"))
            flags = () if task in SCENES else ("--teacher", str(teacher))
            row = {"task": task, "seed": seed, "seconds": train(task, seed, run, *flags)["seconds"]}
            row["success_in_eval"] = round(evaluate(run)["ending/success"], 3)
            if task in SCENES:
                scene, *area = SCENES[task]
                exam = sys.executable, REFERENCES / "pick_exam.py", run / "policy.onnx"
                score = json_from(*exam, ROBOTS / scene, *area)
                late = json_from(*exam, ROBOTS / scene, *area, "--delay-ms", "10")
                row |= {"success_in_exam": score["success"], "10_ms_late": late["success"]}
                row |= {key: score[key] for key in ("median_distance", "joint_speed")}
            report(**row)


if __name__ == "__main__":
    tyro.cli(main)
