"""Trains a walking job with its defaults, and has an outside exam score it on the real model."""

import sys
import tempfile
from pathlib import Path
from typing import Literal

import tyro
from measuring import REFERENCES, json_from, report, report_setting, train

ROBOTS = REFERENCES / "robots"
GO1, G1, KBOT = "unitree_go1/scene.xml", "unitree_g1/scene_mjx.xml", "kbot/scene.xml"
HARD = ["--delay-ms", 10, "--payload", 2, "--push"]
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
    exam = REFERENCES / "walk_exam.py"
    if not (exam.exists() and (ROBOTS / scene).exists()):
        raise SystemExit(
            f"The exam and its robot are not in {REFERENCES}: set SUREFOOT_REFERENCES."
        )
    report_setting()
    with tempfile.TemporaryDirectory() as scratch:
        for seed in seeds:
            run = Path(keep or scratch, f"{job}-{seed}")
            cost = train(task, seed, run, *flags)
            command = sys.executable, exam, run / "policy.onnx", ROBOTS / scene
            scores = {"exam": json_from(*command, *usual), "hard": json_from(*command, *hard)}
            report(job=job, seed=seed, **cost, **scores)


if __name__ == "__main__":
    tyro.cli(main)
