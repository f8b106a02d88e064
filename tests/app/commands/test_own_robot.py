"""A user's robot, from its file to a checked policy."""

import json
import shutil
from pathlib import Path

import matplotlib.image
import mujoco
import numpy as np
import pytest
from robot_files import write_urdf
from support import command

import surefoot
from surefoot import mdp
from surefoot.core.run_directory import RunDirectory
from surefoot.deploy.check.controller import Controller
from surefoot.deploy.check.rig import Rig
from surefoot.deploy.check.robots import Robots
from surefoot.deploy.check.task_sensors import TaskSensors
from surefoot.deploy.check.trials import Condition, try_under
from surefoot.sim.robots import g1, go1
from surefoot.sim.robots.reading.opening import as_stored
from surefoot.sim.robots.reading.source import source_of
from surefoot.worker import robots

STORED = Path(__file__).parents[2] / "stored" / "format-1"
TINY = ["--steps", 32, "--learner.worlds", 4, "--learner.horizon", 4, "--no-video"]
TINY += ["--evaluation.episodes", 2, "--task.episode-length", 5]


@pytest.mark.slow
def test_a_urdf_is_inspected_corrected_trained_checked_and_outlived(tmp_path):
    urdf = write_urdf(go1.build(), tmp_path / "my dog")
    result = command("inspect", urdf, cwd=tmp_path)
    assert "a quadruped" in result.stdout, result.stderr
    assert result.stdout.endswith("surefoot train Walk --robot dog-sheet.toml\n")
    assert matplotlib.image.imread(tmp_path / "dog-standing.png")[..., :3].min() < 0.15  # feet
    sheet = tmp_path / "dog-sheet.toml"
    sheet.write_text(sheet.read_text().replace("action_scale = 0.8", "action_scale = 0.1"))

    result = command("train", "Walk", "--robot", sheet.name, *TINY, "--out", "run", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    rows = json.loads(command("check", tmp_path / "run", "--episodes", 1, "--json").stdout)
    assert len(rows) == 13
    assert rows[0]["falls"] == 0  # it stands

    sheet.unlink()
    shutil.rmtree(tmp_path / "my dog")
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    run = surefoot.resume(moved, steps=48, quiet=True)
    assert (run.metrics[-1]["step"], run.metrics[-1]["train/level"] < 0.5) == (48, True)
    assert json.loads((moved / "robot.json").read_text())["robot"]["action_scale"] == 0.1
    with pytest.raises(surefoot.InputError, match=r"no longer at .*dog.URDF.*--robot"):
        robots.check(moved, None, None, 1)


def test_a_run_ends_by_warning_of_what_the_original_file_shows(tmp_path, monkeypatch):
    said, file, run = [], tmp_path / "heavy.xml", RunDirectory(tmp_path)
    monkeypatch.setattr(robots, "warn", said.append)
    shutil.copy(STORED / "Go1Walk" / "policy.onnx", run.policy)
    run.robot.write_bytes(as_stored(surefoot.Walk(robot_file=write(file, 5)).robot, str(file)))
    for mass in 5, 150:
        write(file, mass)
        robots.warn_of_the_original(run, surefoot.Walk(robot_file=str(run.robot)))
        assert len(said) == (mass > 5)
    assert "On the robot's own file, the policy falls in 2 of 2 episodes" in said[0]


def write(file, trunk_mass):
    spec = go1.build()
    spec.body("trunk").mass = trunk_mass
    spec.compile()
    file.write_text(spec.to_xml())
    return str(file)


def test_inspecting_again_leaves_a_corrected_sheet_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(robots.portrait, "draw", lambda robot: b"")
    monkeypatch.setattr(robots, "use_compilation_cache", lambda: None)
    one, other = (str(write_urdf(go1.build(), tmp_path / name)) for name in "ab")
    (sheet := tmp_path / "dog-sheet.toml").write_text(mine := f'source = "{one}"')
    assert robots.inspect(one, tmp_path)["sheet"] == str(sheet)
    assert other in Path(robots.inspect(other, tmp_path)["sheet"]).read_text()
    assert sheet.read_text() == mine


@pytest.fixture(scope="module")
def controller():
    """Barely trained, so it stands."""
    return Controller(STORED / "Go1Walk" / "policy.onnx")


@pytest.fixture(scope="module")
def rig(controller):
    return Rig(source_of(go1.build()), controller)


def test_each_hardship_can_fell_a_robot_that_otherwise_stands(controller, rig):
    def falls(**hardship):
        return try_under(Condition(**hardship), rig, controller, 1)["falls"]

    assert (falls(), falls(push=4), falls(payload=9)) == (0, 1, 1)
    assert falls(push=4, friction=0.02) == 0  # it slides


def test_a_target_arrives_after_the_latency(rig):
    late = Robots(rig, rig.model, 1, late=15)
    for expected in (rig.standing[rig.angles], np.zeros(12)):
        late.advance(np.zeros((1, 12)))
        np.testing.assert_array_equal(late._datas[0].ctrl, expected)


def test_a_declared_sensor_is_read_from_the_checked_robot(rig):
    class Sensing(surefoot.Go1Walk):
        def declare_sensors(self):
            toe = mdp.Sensor(3, lambda world: world.site("FR").xpos, mirror=1)
            return super().declare_sensors() | {"toe": toe}

    task, robots = Sensing(), Robots(rig, rig.model, 2, late=0)
    robots.push(np.array([1, 1j]))
    for _ in range(10):
        robots.advance(np.tile(rig.at_rest + 0.2, (2, 1)))
    read = TaskSensors(task, task.body, ["toe"], 2)(robots.state(), 0, np.zeros((2, 3)))
    for toe, data in zip(read["toe"], robots._datas, strict=True):
        mujoco.mj_kinematics(rig.model, data)
        np.testing.assert_allclose(toe, data.site("FR").xpos, atol=1e-4)


def test_what_cannot_be_checked_is_refused(controller):
    with pytest.raises(surefoot.InputError, match="only walking policies"):
        Controller(STORED / "Fr3Reach" / "policy.onnx")
    with pytest.raises(surefoot.InputError, match="is no ONNX file"):
        Controller(Path(__file__))
    with pytest.raises(surefoot.InputError, match="Unknown joint of the policy"):
        Rig(source_of(g1.build()), controller)
