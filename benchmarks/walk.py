"""Trains walking jobs with their defaults, and has an outside exam score them on the real model."""

import itertools
import tempfile
from pathlib import Path
from typing import Literal, get_args

import tyro
from exam import GO1, HARD, examine, require_exam
from measuring import report, report_setting, train

G1 = "unitree_g1/scene_mjx.xml"
# The command, the exam's scene, and the flags of the exam and of a harder one.
JOBS = {
    "gru": (["Go1Walk", "--learner.gru-layers", "32"], GO1, [], [*HARD, 1]),
    "sac": (["Go1Walk", "--algo", "sac"], GO1, [], [*HARD, 1]),
    "rough": (["Go1WalkRough"], GO1, ["--rough", 0.08], ["--rough", 0.15]),
    "go2": (["Go2Walk"], "unitree_go2/go2_description.urdf", [], [*HARD, 1]),
    "g1": (["G1Walk"], G1, [], [*HARD, 0.5]),
}
Job = Literal["gru", "sac", "rough", "go2", "g1"]
SCORES = ("falls", "speed_error", "turn_error", "power")


def main(
    jobs: tuple[Job, ...] = get_args(Job), seeds: tuple[int, ...] = (0,), keep: Path | None = None
) -> None:
    """Run the benchmark, and print a line of JSON for each result.

    Args:
        keep: A directory for the runs. By default they are deleted.
    """
    report_setting()
    for job, seed in itertools.product(jobs, seeds):
        (task, *flags), scene, usual, hard = JOBS[job]
        require_exam(scene)
        with tempfile.TemporaryDirectory() as scratch:
            policy = Path(keep or scratch, f"{job}-{seed}", "policy.onnx")
            cost = train(task, seed, policy.parent, *flags)
            score, falls = examine(policy, scene, usual), examine(policy, scene, hard)["falls"]
        report(job=job, seed=seed, **cost, **{n: score[n] for n in SCORES}, hard_falls=falls)


if __name__ == "__main__":
    tyro.cli(main)
