"""`surefoot deploy` as a real process, with the simulator as another, in real time.

The deadline is long, so that a busy machine does not stop the robot.
"""

import contextlib
import os
import pty
import signal
import subprocess
import sys
import termios
import time

import psutil
import pytest

from surefoot.core.deployment_log import DeploymentLog
from surefoot.deploy.unitree.models import G1, GO2
from surefoot.deploy.unitree.network import COMMANDS, Network, Subscriber, loopback

pytestmark = pytest.mark.slow

WITHOUT_JAX_OR_MUJOCO = """
import runpy, sys
try:
    runpy.run_module("surefoot", run_name="__main__")
finally:
    assert not {"jax", "mujoco"} & sys.modules.keys()
"""


@contextlib.contextmanager
def deploying(policy, model, domain, *flags, stdin=subprocess.PIPE):
    line = [sys.executable, "-c", WITHOUT_JAX_OR_MUJOCO, "deploy", policy, "--to", model.name]
    line += ["--domain", str(domain), "--deadline", "30", *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(line, stdin=stdin, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


def wait_for(process, words):
    assert any(words in line for line in process.stderr)


def test_keys_at_a_terminal_take_it_from_passive_to_walking(walker, standers, domain):
    keys, terminal = pty.openpty()
    os.write(keys, b"u\n")  # typed too early
    with deploying(walker, GO2, domain, "--sim", stdin=terminal) as process:
        wait_for(process, "never run on a real robot")
        wait_for(process, "Passive")
        helpers = psutil.Process(process.pid).children()
        with deploying(standers[GO2], GO2, domain, "--sim") as second:
            wait_for(second, "Another robot is in domain")
        os.write(keys, b"g")
        assert "only once the robot stands" in process.stderr.readline()
        for key, answer in (
            (b"u", "Standing. "),
            (b"g", "Steer with"),
            (b"www", "Forward"),
            (b" ", "rejected 0 commands"),
        ):
            os.write(keys, key)
            wait_for(process, answer)
        log = DeploymentLog(process.stdout.read().strip())
        assert process.wait() == 0
    phases = [event["phase"] for event in log.read_events()[1]]
    assert phases == ["passive", "ramping", "standing", "running", "stopped"]
    assert log.path.parent == walker.parent / "deployments"
    assert termios.tcgetattr(terminal)[3] & termios.ECHO
    assert len(helpers) == 2
    assert not any(helper.is_running() for helper in helpers)


@pytest.mark.parametrize(("number", "deadline"), [(signal.SIGKILL, "30"), (signal.SIGSTOP, "3")])
def test_the_sentinel_damps_when_the_process_cannot(number, deadline, standers, domain):
    network = Network(loopback(), domain, "uint8")
    wire = Subscriber(network, COMMANDS, G1.command)

    def wait_for_a_command(is_stiff):
        end = time.monotonic() + 60
        while not any(each["motor_cmd"]["kp"].any() == is_stiff for each in wire.take()):
            assert time.monotonic() < end
            time.sleep(0.01)

    with deploying(standers[G1], G1, domain, "--sim", "--deadline", deadline) as process:
        wait_for_a_command(is_stiff=False)
        time.sleep(0.1)
        print("u", file=process.stdin, flush=True)
        wait_for_a_command(is_stiff=True)
        process.send_signal(number)
        wait_for_a_command(is_stiff=False)
        process.kill()
        assert "sentinel sent damping" in process.stderr.read()
    network.close()
