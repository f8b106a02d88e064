"""Every way in which a deployment stops, over DDS on loopback and in simulated time."""

import os
import signal
import threading
import time

import numpy as np
import pytest
from unitree_bench import Bench, changed_metadata, remote_of

import surefoot
from surefoot.core.deployment_log import DeploymentLog
from surefoot.deploy.runtime.motors import damping
from surefoot.deploy.runtime.policy import Policy
from surefoot.deploy.unitree import messages
from surefoot.deploy.unitree.commands import Commander
from surefoot.deploy.unitree.models import G1, GO2


def assert_damped_in_time(bench):
    (times, kp), (_, kd) = bench.commands("kp"), bench.commands("kd")
    last_stiff = np.flatnonzero(kp.any(axis=1))[-1]
    assert bench.began - 0.005 < times[last_stiff] <= times[last_stiff + 1] <= bench.began + 0.04
    assert (kd[last_stiff + 1 :] == 3).all()
    assert times[-1] > bench.began + 1
    assert bench.simulator.rejected == 0


def setting(*path, to):
    def edit(bench, state):
        for key in path[:-1]:
            state = state[key]
        state[path[-1]] = to

    return edit


def once(action):
    def edit(bench, state):
        bench.during = None
        action(bench)

    return edit


def signalling(number):
    return once(lambda bench: os.kill(os.getpid(), number))


def tipped_over(bench):
    bench.physics.data.qpos[2:7] = 0.4, np.cos(0.45), np.sin(0.45), 0, 0


def oversleeping(bench):
    """The loop's next wait takes 34 ms."""

    def wait_until(moment):
        del bench.wait_until
        bench.wait_until(moment + 0.032)

    bench.wait_until = wait_until


def rival(bench):
    Commander(GO2, bench.network, 0).send(damping(bench))


FAULTS = {
    "tilt": (GO2, once(tipped_over), "tilted by 52°"),
    "NaN from a sensor": (GO2, setting("imu_state", "gyroscope", 1, to=np.nan), "gyro reads NaN"),
    "NaN from the policy": (GO2, setting("motor_state", "dq", 0, to=999), "policy gave NaN"),
    "NaN from a stick": (
        GO2,
        lambda bench, state: remote_of(state)["ly"].fill(np.nan),
        "sticks read NaN",
    ),
    "dead IMU": (GO2, setting("imu_state", "quaternion", to=0), "no unit quaternion"),
    "silence": (GO2, once(lambda bench: setattr(bench, "is_connected", False)), "3. ms old"),
    "frozen state": (GO2, setting("tick", to=7), "3. ms old"),
    "late loop": (GO2, once(oversleeping), "past the deadline"),
    "limit": (GO2, setting("motor_state", "q", 5, to=-0.6), "FL_calf_joint is past its limit"),
    "heat": (GO2, setting("motor_state", "temperature", 7, to=81), "RR_thigh_joint is hot"),
    "hot winding": (
        G1,
        setting("motor_state", "temperature", 3, to=(60, 121)),
        "left_knee_joint is hot, at 121",
    ),
    "SIGINT": (GO2, signalling(signal.SIGINT), "SIGINT"),
    "SIGTERM": (GO2, signalling(signal.SIGTERM), "SIGTERM"),
    "SIGHUP": (GO2, signalling(signal.SIGHUP), "SIGHUP"),
    "Ctrl-Z": (GO2, signalling(signal.SIGTSTP), "SIGTSTP"),
    "SIGUSR1": (GO2, signalling(signal.SIGUSR1), "SIGUSR1"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_puts_damping_on_the_wire_within_40_ms(fault, standers, domain, tmp_path):
    model, during, reason = FAULTS[fault]
    bench, handler = Bench(model, domain, during), signal.getsignal(signal.SIGTERM)
    with pytest.raises(surefoot.SurefootError, match=reason) as stop:
        bench.deploy(standers[model], tmp_path)
    assert_damped_in_time(bench)
    assert DeploymentLog(tmp_path / "log").read_events()[1][-1]["cause"] in str(stop.value)
    assert signal.getsignal(signal.SIGTERM) == handler


@pytest.mark.parametrize(
    ("button", "when"), [(messages.B, "ramping"), (messages.SELECT, "standing")]
)
def test_the_stop_button_works_before_the_policy_starts(button, when, standers, domain, tmp_path):
    bench = Bench(GO2, domain, lambda _, state: remote_of(state)["buttons"].fill(button), when=when)
    assert bench.deploy(standers[GO2], tmp_path) == tmp_path / "log"
    assert_damped_in_time(bench)
    assert "running" not in bench.entered


def test_it_gives_way_when_another_program_begins_to_command(standers, domain, tmp_path):
    bench = Bench(GO2, domain, once(rival))
    with pytest.raises(surefoot.SurefootError, match="another program began"):
        bench.deploy(standers[GO2], tmp_path)
    assert_damped_in_time(bench)


@pytest.mark.parametrize("error", [OSError("cable"), SystemExit(3)])
def test_an_exception_damps_and_is_raised_again(error, standers, domain, tmp_path):
    def read():
        raise error

    bench = Bench(GO2, domain, once(lambda bench: setattr(bench, "read", read)))
    with pytest.raises(type(error)):
        bench.deploy(standers[GO2], tmp_path)
    assert_damped_in_time(bench)


def test_a_policy_that_hangs_is_overruled(standers, domain, tmp_path, monkeypatch):
    call, damped = Policy.__call__, threading.Event()

    def hang(policy, *arguments):
        """The robot's time goes on, and the loop stays here until another thread has sent."""
        if not bench.began:
            send = bench.send
            bench.began, bench.send = bench.now(), lambda command: (send(command), damped.set())
            bench.wait_until(bench.began + 0.032)
            assert damped.wait(60)
            bench.wait_until(bench.began + 0.036)
        return call(policy, *arguments)

    bench = Bench(GO2, domain)
    monkeypatch.setattr(Policy, "__call__", hang)
    with pytest.raises(surefoot.SurefootError, match="past the deadline"):
        bench.deploy(standers[GO2], tmp_path)
    assert_damped_in_time(bench)


def test_a_joint_that_does_not_follow_stops_the_ramp(standers, domain, tmp_path):
    bench = Bench(GO2, domain, setting("motor_state", "q", 2, to=-2.7), when="ramping")
    with pytest.raises(surefoot.SurefootError, match=r"FR_calf_joint is 0\.90 rad from its pose"):
        bench.deploy(standers[GO2], tmp_path)
    assert "standing" not in bench.entered
    bench.began = bench.entered["ramping"] + 3
    assert_damped_in_time(bench)


def test_a_stop_that_the_robot_does_not_take_is_no_success(standers, domain, tmp_path):
    def send(command):
        if not command.kp.any():
            raise OSError("bus off")

    bench = Bench(GO2, domain, once(lambda bench: setattr(bench, "send", send)))
    with pytest.raises(surefoot.SurefootError, match=r"CUT THE ROBOT'S POWER.*stop button"):
        bench.deploy(standers[GO2], tmp_path)


def test_a_read_that_never_returns_is_broken_off(standers, domain, tmp_path):
    def read():
        bench.wait_until(bench.now() + 2)
        time.sleep(600)

    bench = Bench(GO2, domain, once(lambda bench: setattr(bench, "read", read)))
    with pytest.raises(surefoot.SurefootError, match="past the deadline"):
        bench.deploy(standers[GO2], tmp_path)
    assert not bench.commands("kp")[1][-1].any()


def test_a_clip_that_leans_may_tilt_further(standers, domain, tmp_path):
    def leaning(bench, state):
        state["imu_state"]["quaternion"] = np.cos(0.6), 0, np.sin(0.6), 0

    policy = changed_metadata(standers[GO2], tmp_path / "bow.onnx", clip_tilt=0.5)
    assert Bench(GO2, domain, leaning).deploy(policy, tmp_path).is_dir()
