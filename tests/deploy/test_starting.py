"""What a deployment refuses, and how it goes from passive to walking."""

import dataclasses
import os
import sys

import numpy as np
import onnx
import pytest
from unitree_bench import Bench, changed_metadata, remote_of, standing_policy

import surefoot
from surefoot.app.cli import main
from surefoot.app.report.deployment import deployment_page
from surefoot.core.deployment_log import DeploymentLog
from surefoot.deploy.runtime.controls import Controls
from surefoot.deploy.runtime.motors import damping
from surefoot.deploy.runtime.policy import Policy
from surefoot.deploy.unitree import messages
from surefoot.deploy.unitree.commands import Commander
from surefoot.deploy.unitree.models import G1, GO2
from surefoot.deploy.unitree.physics import Physics
from surefoot.worker.deployments import replay


@pytest.fixture(scope="module")
def walk(walker, domain, tmp_path_factory):
    """Forward for 2 s, and then also to the left and turning left."""
    poses = []

    def steer(bench, state):
        is_late, remote = bench.now() > bench.entered["running"] + 2, remote_of(state)
        remote["ly"], remote["lx"], remote["rx"] = 0.4, -0.4 * is_late, -0.4 * is_late
        if bench.phase == "running":
            poses.append(bench.physics.data.qpos[:7].copy())

    bench = Bench(GO2, domain, steer, after=0, seconds=4)
    log = bench.deploy(walker, tmp_path_factory.mktemp("walk"))
    return bench, np.array(poses), log


def test_it_starts_passive_ramps_gently_and_sends_at_500_hz(walk):
    bench = walk[0]
    (times, kp), (_, targets) = bench.commands("kp"), bench.commands("q")
    np.testing.assert_allclose(np.diff(times), 0.002, atol=1e-6)
    assert not kp[times < bench.entered["ramping"]].any()
    ramp = targets[(times > bench.entered["ramping"]) & (times < bench.entered["running"])]
    assert np.abs(np.diff(ramp, axis=0)).max() < 0.003
    np.testing.assert_allclose(ramp[750], GO2.crouch, atol=0.01)
    changes = np.diff(targets[(times > bench.entered["running"]) & kp.any(axis=1)], axis=0)
    assert set(np.diff(np.flatnonzero(changes.any(axis=1)))) == {10}


def test_the_sticks_steer_it_and_it_sinks_at_the_end(walk, walker):
    bench, poses, _ = walk
    forward, _, turn = 0.4 * Policy(walker, bench).command_ranges[1]
    assert poses[1000, 0] - poses[500, 0] == pytest.approx(forward, rel=0.3)
    assert 2 * np.arctan2(poses[-1, 6], poses[-1, 3]) == pytest.approx(2 * turn, rel=0.3)
    assert poses[-1, 1] > 0.5
    assert poses[:, 2].min() > 0.22 > 0.15 > bench.physics.data.qpos[2]


def test_the_report_shows_the_log_beside_a_simulation(walk, tmp_path, capsys):
    log = DeploymentLog(walk[2])
    assert "no simulator of this robot" in surefoot.report(log.path).read_text()

    log.events.write_text(log.events.read_text().replace("unitree_bench:Bench", "unitree-go2"))
    logged, simulated = (
        np.array([step["joint_pos"] for step in steps if step["phase"] == "running"])
        for steps in (log.read_steps(), replay(log))
    )
    assert logged.std(axis=0).mean() > 0.08 > 0.02 > np.abs(logged - simulated).mean()
    with log.steps.open("a") as file:
        file.write('{"time": 9.9, "pha')  # as a killed process leaves it
    assert main(["report", str(log.path)]) == 0
    page = log.report.read_text()
    assert "because the stop button was pressed" in page
    assert page.count("<title>repeated in simulation: ends at") == 4 + 12
    assert "Warning" not in page
    log.steps.write_text(log.steps.read_text()[:9000])
    assert "of steps are missing" in deployment_page(log, []).decode()
    with pytest.raises(surefoot.InputError, match="page to itself"):
        surefoot.report(log.path, log.path)


def test_the_hoist_lowers_the_g1_and_gains_follow_the_joints_names(standers, domain, tmp_path):
    heights = []
    bench = Bench(G1, domain, lambda b, _: heights.append(b.physics.data.qpos[2]), when="ramping")
    bench.deploy(standers[G1], tmp_path)
    assert heights[1000] > 0.84
    assert heights[2000] == pytest.approx(0.78, abs=0.01)
    assert not bench.physics.data.xfrc_applied.any()
    np.testing.assert_allclose(bench.commands("kp")[1].max(axis=0), np.linspace(200, 150, 29))


def test_held_buttons_chords_and_a_start_before_standing_do_nothing(standers, domain, tmp_path):
    start, a, l2 = messages.START, messages.A, 1 << 5
    presses = {
        1.3: start,
        1.4: 0,
        1.5: a,
        1.6: 0,
        1.7: start | l2,
        1.8: 0,
        1.9: start,
        2.0: 0,
        2.1: a,
    }

    def press(bench, state):
        ahead = (buttons for until, buttons in presses.items() if bench.now() < until)
        remote_of(state)["buttons"] = next(ahead, messages.B)

    bench = Bench(GO2, domain, press, when="", after=0)
    bench.deploy(standers[GO2], tmp_path)
    assert bench.entered["ramping"] == pytest.approx(1.8, abs=0.01)
    assert "running" not in bench.entered


def commanding(bench, state):
    if not hasattr(bench, "rival"):
        bench.rival = Commander(bench.model, bench.network, 0)
    bench.rival.send(damping(bench)._replace(kd=np.ones(12)))


@pytest.mark.parametrize(
    ("model", "during", "reason"),
    [
        (GO2, commanding, "Another program commands the motors"),
        (G1, lambda bench, state: state["mode_machine"].fill(4), "no known variant"),
        (GO2, lambda bench, state: state["motor_state"]["temperature"].fill(90), "Not starting"),
    ],
)
def test_a_robot_that_is_not_ready_gets_no_command(
    model, during, reason, standers, domain, tmp_path
):
    bench = Bench(model, domain, during, when="", after=0)
    with pytest.raises(surefoot.InputError, match=reason):
        bench.deploy(standers[model], tmp_path)
    assert all(message["motor_cmd"]["kd"][0] == 1 for _, message in bench.simulator.wire)
    assert not (tmp_path / "log").exists()


def test_an_input_that_the_robot_lacks_is_refused(standers, tmp_path):
    seeing = standing_policy(GO2, tmp_path / "scan.onnx", {"height_scan": (5,)})
    own = changed_metadata(standers[GO2], tmp_path / "own.onnx", own_sensors=["joint_vel"])
    for file, name in ((seeing, "height_scan"), (own, "joint_vel")):
        with pytest.raises(surefoot.InputError, match=f"needs {name}, which this robot does not"):
            surefoot.deploy_policy(file, Physics(GO2))


def test_heading_counts_from_the_first_step_and_wraps(tmp_path):
    robot = Physics(GO2)
    policy = Policy(standing_policy(GO2, tmp_path / "clip.onnx", {"heading": (1,)}), robot)
    run, headings = policy._session.run, []
    policy._session.run = lambda names, feed: headings.append(feed["heading"]) or run(names, feed)
    for yaw in (3.0, 3.4, 2.5):
        robot.data.qpos[3:7] = np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)
        policy(robot.read(), np.zeros(3))
    np.testing.assert_allclose(np.ravel(headings), [0, 0.4, -0.5], atol=1e-6)


NAMES = list(GO2.joints)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"joint_names": [*NAMES[:-1], "tail"]}, "tail have no single match"),
        ({"joint_names": [*NAMES[:-1], NAMES[0]]}, "FR_hip_joint have no single match"),
        ({"joint_names": [name.lower() for name in NAMES]}, "no single match"),
        ({"joint_names": NAMES[:-1]}, "robot's joints RL_calf_joint"),
        ({"kp": [40] * 11}, "kp needs a number for each joint"),
        ({"kd": [float("nan")] * 12}, "kd needs a number"),
        ({"kd": [-1] * 12}, "must be positive"),
        ({"self_test": None}, "self_test.*Export it again"),
        ({"contract_version": 3}, "later Surefoot"),
    ],
)
def test_doubtful_metadata_is_refused(changes, reason, walker, tmp_path):
    with pytest.raises(surefoot.InputError, match=reason):
        Policy(changed_metadata(walker, tmp_path / "changed.onnx", **changes), Physics(GO2))


def test_a_go1s_policy_is_refused_for_a_go2_although_the_names_match(go1_policy):
    with pytest.raises(surefoot.InputError, match="Train on a model of this very robot"):
        Policy(go1_policy, Physics(GO2))


def test_a_file_whose_weights_have_changed_is_refused(walker, tmp_path):
    model = onnx.load(walker)
    largest = max(model.graph.initializer, key=lambda tensor: len(tensor.raw_data))
    largest.raw_data = (1.1 * onnx.numpy_helper.to_array(largest)).tobytes()
    onnx.save(model, tmp_path / "changed.onnx")
    with pytest.raises(surefoot.InputError, match="than was recorded"):
        Policy(tmp_path / "changed.onnx", Physics(GO2))


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--to unitree-go2", "Name the network interface"),
        ("--to unitree-go2 --interface no-such", "Unknown network interface"),
        ("--to unitree-go2 --interface no-such --deadline 1", "0.1 s at most"),
        ("--to unitree-go2 --sim --interface no-such", "stays on loopback"),
        ("--to unitree-go2 --sim --domain 0", "the real robot's"),
        ("--to unitree-go2 --sim --domain 500", "from 0 to 232"),
        ("--to unitree-go2 --sim --deadline nan", "above 0"),
        ("--to unitree-g1 --sim", "no single match"),
        ("--to spot", "Choose from: unitree-go2, unitree-g1"),
        ("--to pathlib:Path", "no robot"),
        ("--to pathlib:Path --sim", "only for unitree-go2"),
    ],
)
def test_mistaken_flags_get_one_message(flags, reason, walker, capsys):
    assert main(["deploy", str(walker), *flags.split()]) == 2
    assert reason in capsys.readouterr().err


def test_without_the_extra_it_says_what_to_install(walker, monkeypatch):
    monkeypatch.setitem(sys.modules, "cyclonedds.core", None)
    monkeypatch.delitem(sys.modules, "surefoot.deploy.unitree.network")
    with pytest.raises(surefoot.InputError, match="pip install cyclonedds"):
        surefoot.deploy_policy(walker, "unitree-go2", sim=True)


def test_keys_steer_within_the_trained_ranges_and_arrows_do_not():
    keys, typing = os.pipe()
    controls, ranges = Controls(keys), np.array([[-0.5, -1, -2], [1.5, 1, 2]])

    def typed(text, now=0, **remote):
        os.write(typing, text.encode())
        pressed = controls.poll(surefoot.Remote(**remote), now)
        return pressed, controls.command(ranges).round(2).tolist()

    assert typed("ug", now=-5) == (set(), [0, 0, 0])  # typed ahead
    assert typed("wWd\x1b[A\x1bOD\x1b[1;5D") == (set(), [0.3, -0.1, 0])
    assert typed("s" * 30 + "qu") == ({"stand"}, [-0.5, -0.1, 0.2])
    assert typed("x g") == ({"stop", "start"}, [0, 0, 0])
    assert typed("g", now=0.6) == typed("g", now=1.2) == (set(), [0, 0, 0])  # held down
    assert typed("ww", left=0.5, forward=0.05) == (set(), [0, 0.5, 0])
    assert typed("") == (set(), [0, 0, 0])
    os.close(typing)
    with pytest.raises(surefoot.SurefootError, match="input has ended"):
        controls.poll(surefoot.Remote(), 0)
    os.close(keys)


@pytest.mark.parametrize(
    ("attributes", "readings", "reason"),
    [
        ({"joint_names": ["a", ...]}, {}, "joint_names must be a list"),
        ({"damping": -3}, {}, "damping must be one number or of the shape .12,., and at least 0"),
        ({"rate": 0}, {}, "rate must be one number"),
        ({"crouch": [0, 1, -2]}, {}, "crouch must be of the shape"),
        ({"standing_gains": 60}, {}, "a kp and a kd"),
        ({"imu_to_base": [1, 0, 0, 0]}, {}, "imu_to_base must be of the shape"),
        ({"read": lambda: None}, {}, "in place of a Reading"),
        ({}, {"gyro": [0] * 4}, "gyro must have the shape"),
        ({}, {"temperature": [30] * 3}, "a temperature for each joint"),
        ({}, {"time": 1.8e9, "orientation": [1, 0, 0, 0]}, "in the future"),
    ],
)
def test_a_mistake_in_a_users_robot_is_named(attributes, readings, reason, standers):
    robot = Physics(GO2)
    reading = dataclasses.replace(robot.read(), **readings)
    vars(robot).update({"read": lambda: reading} | attributes)
    with pytest.raises(surefoot.InputError, match=reason):
        surefoot.deploy_policy(standers[GO2], robot)
