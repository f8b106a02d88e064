"""Trains `Walk` on robots' own files with no hints, and scores each policy on the same file."""

import itertools
import json
import tempfile
from pathlib import Path

import onnx
import tyro
from exam import HARD, ROBOTS, examine, require_exam
from measuring import SUREFOOT, json_from, report, report_setting, train

from surefoot.sim.robots.reading.opening import open_robot
from surefoot.sim.robots.reading.source import MENAGERIE, locate
from surefoot.sim.robots.reading.stance import GRAVITY

FILES = {
    "unitree_go2": "unitree_go2/go2_description.urdf",
    "anymal_c": "anymal_c/anymal_c.urdf",
    "unitree_b2": "unitree_b2/b2_description.urdf",
    "phantomx": "phantomx/urdf/phantomx.urdf",
    "unitree_go2w": "unitree_go2w/go2w_description/urdf/go2w_description.urdf",
    "unitree_h1": "unitree_h1/h1.urdf",
    "kbot": "kbot/robot.mjcf",
    "booster_t1": "menagerie:booster_t1",
    "robotis_op3": "menagerie:robotis_op3",
}
# The exam needs a floor, which this file lacks.
SCENES = {"kbot": "kbot/scene.xml"}
SCORES = ("falls", "speed_error", "turn_error")


def examined(run: Path, name: str, file: str) -> dict:
    policy, scene = run / "policy.onnx", SCENES.get(name) or str(locate(file))
    metadata = {entry.key: entry.value for entry in onnx.load(policy).metadata_props}
    limits = ["--limits", *json.loads(metadata["command_limits"])]
    score = examine(policy, scene, limits)
    weight = GRAVITY * open_robot(file)[0].build().compile().body_mass.sum()
    row = {key: score[key] for key in SCORES} | {
        "power_for_weight": round(score["power"] / weight, 2),
        "late_falls": examine(policy, scene, [*limits, "--delay-ms", 10])["falls"],
    }
    if name == "kbot":
        row["hard_falls"] = examine(policy, scene, [*limits, *HARD, 0.5])["falls"]
    return row


def checked(run: Path) -> dict:
    plain, late, *_ = json_from(*SUREFOOT, "check", run, "--episodes", 20, "--json")
    return {key: round(plain[key], 3) for key in SCORES} | {"late_falls": late["falls"]}


def main(
    robots: tuple[str, ...] = tuple(FILES), seeds: tuple[int, ...] = (0,), keep: Path | None = None
) -> None:
    """Run the benchmark, and print a line of JSON for each result.

    Args:
        keep: A directory for the runs. By default they are deleted.
    """
    require_exam()
    report_setting()
    for name, seed in itertools.product(robots, seeds):
        file = FILES[name] if FILES[name].startswith(MENAGERIE) else str(ROBOTS / FILES[name])
        with tempfile.TemporaryDirectory() as scratch:
            run = Path(keep or scratch, f"{name}-{seed}")
            seconds = train("Walk", seed, run, "--robot", file)["seconds"]
            # The exam drives every joint by its position.
            score = checked(run) if open_robot(file)[0].wheels else examined(run, name, file)
        report(robot=name, seed=seed, seconds=seconds, **score)


if __name__ == "__main__":
    tyro.cli(main)
