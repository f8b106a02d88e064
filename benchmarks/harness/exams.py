"""The reference files, and their exams, which share no code with Surefoot."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.harness.commands import json_from
from benchmarks.harness.results import ROOT

REFERENCES = Path(os.environ.get("SUREFOOT_REFERENCES", ROOT.parent / "shared"))
ROBOTS = REFERENCES / "robots"
GO1, G1 = "unitree_go1/scene.xml", "unitree_g1/scene_mjx.xml"
HARD = ["--delay-ms", 10, "--payload", 2, "--push", 1]
HARD_FOR_A_BIPED = [*HARD[:-1], 0.5]
COMMAND_SCORES = ("falls", "speed_error", "turn_error")
WALKING_SCORES = (*COMMAND_SCORES, "power", "jitter")


def require_references() -> None:
    if not ROBOTS.is_dir():
        raise SystemExit(f"The reference files are not in {REFERENCES}. Set SUREFOOT_REFERENCES.")


def examine(
    policy: Path, scene: str | Path = GO1, flags: Sequence[object] = (), exam: str = "walk"
) -> dict:
    return json_from(sys.executable, REFERENCES / f"{exam}_exam.py", policy, ROBOTS / scene, *flags)


def walking_scores(
    policy: Path, scene: str = GO1, usual: Sequence[object] = (), hard: Sequence[object] = HARD
) -> dict:
    score = examine(policy, scene, usual)
    hard_falls = examine(policy, scene, hard)["falls"]
    return {name: score[name] for name in WALKING_SCORES} | {"hard_falls": hard_falls}
