"""Trains G1Track on each reference clip, and scores the export on the original G1."""

import itertools
import sys
import tempfile
from pathlib import Path
from typing import Literal, get_args

import tyro
from exam import ROBOTS, require_exam
from measuring import REFERENCES, json_from, report, report_setting, train

Clip = Literal["g1_hands_up", "g1_jazz_walk", "g1_snap_kick"]
FPS = "60"


def main(
    clips: tuple[Clip, ...] = get_args(Clip),
    seeds: tuple[int, ...] = (0,),
    keep: Path | None = None,
) -> None:
    """Run the benchmark, and print a line of JSON for each result.

    Args:
        keep: A directory for the runs. By default they are deleted.
    """
    require_exam()
    report_setting()
    exam, scene = REFERENCES / "track_exam.py", ROBOTS / "unitree_g1/scene_mjx.xml"
    with tempfile.TemporaryDirectory() as scratch:
        for clip, seed in itertools.product(clips, seeds):
            run, file = Path(keep or scratch, f"{clip}-{seed}"), REFERENCES / f"clips/{clip}.csv"
            seconds = train("G1Track", seed, run, "--clip", str(file), "--fps", FPS)["seconds"]
            score = json_from(sys.executable, exam, run / "policy.onnx", scene, file, "--fps", FPS)
            shown = ("falls", "body_error", "path_error", "heading_error", "jitter")
            report(clip=clip, seed=seed, seconds=seconds, **{key: score.get(key) for key in shown})


if __name__ == "__main__":
    tyro.cli(main)
