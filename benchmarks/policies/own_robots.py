"""Robots from their makers' files, with no sheet and no other hint."""

import json
from pathlib import Path

import mujoco_menagerie
import onnx

from benchmarks.harness.benchmark import Row, benchmark
from benchmarks.harness.commands import SUREFOOT, json_from, trained
from benchmarks.harness.exams import COMMAND_SCORES, HARD_FOR_A_BIPED, ROBOTS, examine
from benchmarks.harness.results import versions
from surefoot import InputError
from surefoot.sim.robots.reading import opening
from surefoot.sim.robots.reading.source import locate
from surefoot.sim.robots.reading.stance import GRAVITY

FILES = {
    "unitree_go2": ROBOTS / "unitree_go2/go2_description.urdf",
    "anymal_c": ROBOTS / "anymal_c/anymal_c.urdf",
    "unitree_b2": ROBOTS / "unitree_b2/b2_description.urdf",
    "phantomx": ROBOTS / "phantomx/urdf/phantomx.urdf",
    "unitree_go2w": ROBOTS / "unitree_go2w/go2w_description/urdf/go2w_description.urdf",
    "unitree_h1": ROBOTS / "unitree_h1/h1.urdf",
    "kbot": ROBOTS / "kbot/robot.mjcf",
    "booster_t1": "menagerie:booster_t1",
    "robotis_op3": "menagerie:robotis_op3",
}
# The exam needs a floor, which this file lacks.
SCENES = {"kbot": "kbot/scene.xml"}
LEGGED = "biped", "humanoid", "quadruped"


@benchmark(robot=tuple(FILES), seed=[0])
def own_robots(robot: str, seed: int) -> Row:
    found = opening.open_robot(str(FILES[robot]))[0]
    run = trained("Walk", seed, "--robot", FILES[robot])
    if found.wheels:  # the exam drives every joint by its position
        return {"seconds": run.seconds} | checked(run.path)
    weight = GRAVITY * found.build().compile().body_mass.sum()
    return {"seconds": run.seconds} | examined(run.policy, robot, weight)


def examined(policy: Path, robot: str, weight: float) -> Row:
    scene = SCENES.get(robot, locate(str(FILES[robot])))
    metadata = {entry.key: entry.value for entry in onnx.load(policy).metadata_props}
    limits = ["--limits", *json.loads(metadata["command_limits"])]
    score = examine(policy, scene, limits)
    row = {key: score[key] for key in COMMAND_SCORES} | {
        "late_falls": examine(policy, scene, [*limits, "--delay-ms", 10])["falls"],
        "power_for_weight": round(score["power"] / weight, 2),
    }
    if robot == "kbot":
        row["hard_falls"] = examine(policy, scene, [*limits, *HARD_FOR_A_BIPED])["falls"]
    return row


def checked(run: Path) -> Row:
    plain, late, *_ = json_from(*SUREFOOT, "check", run, "--episodes", 20, "--json")
    return {key: round(plain[key], 3) for key in COMMAND_SCORES} | {"late_falls": late["falls"]}


@benchmark()
def menagerie() -> list[Row]:
    names = [n for n in mujoco_menagerie.names() if mujoco_menagerie.get(n).category in LEGGED]
    peers = versions("mujoco-menagerie")
    return [{"robot": name, **inspected(name), "peers": peers} for name in names]


def inspected(name: str) -> Row:
    try:
        robot = opening.examine(f"menagerie:{name}").robot
    except InputError as error:
        return {"outcome": "not at hand" if "Cannot get" in str(error) else f"refused: {error}"}
    return {
        "outcome": " ".join(robot.failed_checks) or "passes the physical check",
        "legs": len(robot.feet),
        "driven_joints": len(robot.kp) - len(robot.held),
        "mirror": robot.mirror is not None,
        "guesses": "; ".join(robot.guesses),
    }
