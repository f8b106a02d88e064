"""The example of a user's own robot, with a policy that walks."""

import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from unitree_bench import changed_metadata

import surefoot
from surefoot.core.run_directory import RunDirectory
from surefoot.deploy.policy_file import open_policy
from surefoot.worker import delivery

TESTS = Path(__file__).parents[1]
EXAMPLE = TESTS.parent / "examples/deploy.py"
deploy = SimpleNamespace(**runpy.run_path(EXAMPLE))
WITHOUT_JAX = """
import runpy, sys
sys.modules.update(jax=None)
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    run = tmp_path_factory.mktemp("deploy") / "run"
    delivery.export(RunDirectory(shutil.copytree(TESTS / "stored/walking-go1", run)), None)
    return str(run / "policy.onnx")


@pytest.fixture
def scene(tmp_path):
    """Its IMU lies on its side."""
    spec = surefoot.Go1Walk().build()
    spec.site("imu").quat = 1, 1, 0, 0
    (tmp_path / "scene.xml").write_text(spec.to_xml())
    return str(tmp_path / "scene.xml")


def test_it_walks_the_original_robot_without_jax(policy, shared):
    scene = shared / "robots/unitree_go1/scene.xml"
    line = [sys.executable, "-c", WITHOUT_JAX, EXAMPLE, policy, scene, "--seconds", "4"]
    assert float(subprocess.check_output(line, text=True).split()[4]) == pytest.approx(2, abs=0.4)


def test_the_imu_may_be_turned_and_another_free_body_may_come_first(policy, scene, tmp_path):
    ball = '<worldbody><body pos="0 2 .09"><freejoint/><geom size=".1"/></body>'
    Path(scene).write_text(Path(scene).read_text().replace("<worldbody>", ball))
    turn = [[1, 0, 0], [0, 0, -1], [0, 1, 0]]
    policy = changed_metadata(policy, tmp_path / "turned.onnx", imu_to_base=turn)
    about = open_policy(policy)[1]
    robot = deploy.SceneRobot(scene, about, "imu", {"forward": 0.5 / about["command_limits"][0]}, 2)
    surefoot.deploy_policy(policy, robot, keyboard=False, quiet=True)
    np.testing.assert_allclose(robot.data.qpos[[1, 7]], [2, 1], atol=0.3)
    assert robot.data.qpos[9] < 0.2
