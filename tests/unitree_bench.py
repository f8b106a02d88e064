"""A simulated Unitree robot on loopback whose time passes only while the runtime waits."""

import json

import jax.numpy as jnp
import numpy as np
import onnx

import surefoot
from surefoot.deploy.export import _self_test
from surefoot.deploy.onnx.translate import to_onnx
from surefoot.deploy.unitree import messages
from surefoot.deploy.unitree.models import GO2
from surefoot.deploy.unitree.network import Network, loopback
from surefoot.deploy.unitree.physics import Physics
from surefoot.deploy.unitree.robot import Unitree
from surefoot.deploy.unitree.simulator import Simulator


def standing_policy(model, file, extra_inputs=()):
    """It holds a pose, and has its joints in reverse. It gives NaN if a joint is very fast."""
    names, limits = list(model.joints)[::-1], list(model.joints.values())[::-1]
    pose = np.float32([0, 0.9, -1.8] * 4 if model is GO2 else Physics(model).read().joint_pos)[::-1]

    def control(inputs):
        poison = jnp.where(jnp.abs(inputs["joint_vel"]).max() > 900, jnp.nan, 0)
        return {"joint_target": pose + poison, "next_memory": inputs["memory"] + 1}

    shapes = {"joint_vel": (len(names),), "memory": (1,), **dict(extra_inputs)}
    about = {"contract_version": 1, "control_dt": 0.02, "joint_names": names, "default_pose": pose}
    about |= {"kp": np.linspace(150, 200, len(names)), "kd": [4] * len(names)}
    about |= {"joint_limits": limits} | _self_test(control, shapes)
    onnx.save(to_onnx(control, shapes, about), file)
    return file


def changed_metadata(file, copy, **changes):
    """A value of None removes its key."""
    model = onnx.load(file)
    about = {each.key: json.loads(each.value) for each in model.metadata_props} | changes
    kept = {key: json.dumps(value) for key, value in about.items() if value is not None}
    onnx.helper.set_model_props(model, kept)
    onnx.save(model, copy)
    return copy


def remote_of(state):
    return state["wireless_remote"].view(messages.REMOTE)


class Watched(Simulator):
    """It keeps each command with the time of its arrival, and lets a test edit each state."""

    def __init__(self, model, network, edit):
        super().__init__(model, network)
        self.edit, self.wire = edit, []

    def obey(self, message):
        self.wire.append((self.physics.now(), message))
        super().obey(message)

    def state(self):
        state = super().state()
        self.edit(state)
        return state


class Bench(Unitree):
    """An operator stands it up, starts its policy, and stops it after `seconds`.

    Args:
        during: Is given the bench and each state, from `after` seconds into the phase `when`.
    """

    def __init__(self, model, domain, during=None, *, when="running", after=0.11, seconds=0.5):
        super().__init__(model, loopback(), domain, 0.03)
        self.network, self.phase, self.entered = Network(loopback(), domain), "", {"": 0.0}
        self.simulator = Watched(model, self.network, self.operate)
        self.during, self.when, self.after, self.seconds = during, when, after, seconds
        self.physics, self.began, self.is_connected = self.simulator.physics, None, True

    def deploy(self, policy, tmp_path, **options):
        options = {"log": tmp_path / "log", "keyboard": False, "quiet": True} | options
        try:
            return surefoot.deploy_policy(policy, self, **options)
        finally:
            self.network.close()

    def operate(self, state):
        waited = self.now() - self.entered[self.phase]
        button, delay = {
            "passive": (messages.START, 0.1),
            "standing": (messages.A, 0.8),
            "running": (messages.B, self.seconds),
        }.get(self.phase, (0, 0))
        remote_of(state)["buttons"] = button * (waited > delay)
        if self.during and self.now() >= self.entered.get(self.when, np.inf) + self.after:
            self.began = self.began or self.now()
            self.during(self, state)

    def commands(self, field):
        """The times at which commands arrived, and a row of each one's values for the joints."""
        times, sent = zip(*self.simulator.wire, strict=True)
        count = len(self.joint_names)
        return np.array(times), np.array([each["motor_cmd"][field][:count] for each in sent])

    def enter(self, phase):
        self.phase, self.entered[phase] = phase, self.now()
        self.physics.enter(phase)

    def now(self):
        return self.physics.now()

    def wait_until(self, moment):
        while self.now() < moment - 1e-6:
            if not self.is_connected:  # commands arrive, and no state leaves
                self.simulator._states.publish = lambda state: None
            self.simulator.step()

    def _start_sentinel(self, octet, variant):
        """Its process takes a while to start, and has tests of its own."""

    def _tell_sentinel(self, beat):
        pass
