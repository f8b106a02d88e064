"""Trains a walking job with its defaults, and has an outside exam score it on the real model."""

import tempfile
from pathlib import Path
from typing import Literal

import tyro
from exam import GO1, HARD, ROBOTS, examine, require_exam
from measuring import report, report_setting, train

G1, KBOT = "unitree_g1/scene_mjx.xml", "kbot/scene.xml"
SLOW = ["--limits", 0.6, 0.3, 0.6]
# The command, the exam's scene, and the flags of the exam and of a harder one.
JOBS = {
    "go1": (["Go1Walk"], GO1, [], [*HARD, 1]),
    "gru": (["Go1Walk", "--learner.gru-layers", "32"], GO1, [], [*HARD, 1]),
    "rough": (["Go1WalkRough"], GO1, ["--rough", 0.08], ["--rough", 0.15]),
    "go1-file": (["Walk", "--robot", str(ROBOTS / GO1)], GO1, [], [*HARD, 1]),
    "g1": (["G1Walk"], G1, [], [*HARD, 0.5]),
    "kbot": (["Walk", "--robot", str(ROBOTS / "kbot/robot.mjcf")], KBOT, SLOW, [*SLOW, *HARD, 0.5]),
}
Job = Literal["go1", "gru", "rough", "go1-file", "g1", "kbot"]


def main(job: Job = "go1", seeds: tuple[int, ...] = (0, 1, 2), keep: Path | None = None) -> None:
    """Args:
    keep: A directory for the runs. By default they are deleted.
    """
    (task, *flags), scene, usual, hard = JOBS[job]
    require_exam(scene)
    report_setting()
    with tempfile.TemporaryDirectory() as scratch:
        for seed in seeds:
            run = Path(keep or scratch, f"{job}-{seed}")
            cost = train(task, seed, run, *flags)
            policy = run / "policy.onnx"
            scores = {"exam": examine(policy, scene, usual), "hard": examine(policy, scene, hard)}
            report(job=job, seed=seed, **cost, **scores)


if __name__ == "__main__":
    tyro.cli(main)
