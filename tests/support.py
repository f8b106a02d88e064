"""Small tasks and helpers that several test files use."""

import functools
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import psutil

import surefoot
from surefoot.training import tensor_files
from surefoot.training.config import CheckpointConfig
from surefoot.training.loop import Callbacks, Training
from surefoot.training.setup import make_env, make_evaluator, make_learner

PUCK = """
<mujoco>
  <option timestep="0.025"/>
  <worldbody>
    <camera name="side" pos="0 -3 0" xyaxes="1 0 0 0 0 1"/>
    <body name="puck">
      <joint name="rail" type="slide" axis="1 0 0" damping="5"/>
      <geom size="0.1" mass="0.5"/>
      <site name="top" pos="0 0 0.1"/>
    </body>
  </worldbody>
  <actuator><motor name="push" joint="rail" ctrlrange="-10 10"/></actuator>
</mujoco>
"""


@dataclass(frozen=True)
class Puck(surefoot.Task):
    """Slide to the origin. It compiles in a moment and is learned in a few updates."""

    control_dt: float = 0.05
    episode_length: int = 20

    def build(self):
        return mujoco.MjSpec.from_string(PUCK)

    def randomize(self, key):
        return {"body_mass": self.model.body_mass * jax.random.uniform(key, minval=0.5, maxval=2)}

    def reset(self, world, key):
        return world.joint("rail").set(qpos=jax.random.uniform(key, minval=-1, maxval=1))

    def observe(self, world, key):
        return {"actor": {"position": world.qpos, "velocity": world.qvel}}

    def reward(self, world, action):
        return {"near": jnp.exp(-4 * jnp.abs(world.qpos))}

    def measure(self, world):
        return {"distance": jnp.abs(world.qpos)}


class LitPuck(Puck):
    def build(self):
        spec = super().build()
        spec.worldbody.add_light(pos=(0, -3, 3), dir=(0, 1, -1), diffuse=(1, 1, 1))
        return spec


NEED_FILES = ("Walk", "Track", "G1Track", "Pick")  # of the built-in tasks
PUCK_NAME = "support:Puck"
UPDATE = 32 * 16
SMALL = {
    "learner.worlds": 32,
    "learner.horizon": 16,
    "learner.epochs": 2,
    "learner.minibatches": 2,
    "learner.discount": 0.9,
    "learner.actor_layers": "16",
    "learner.critic_layers": "16",
    "evaluation.every": 5 * UPDATE,
    "evaluation.episodes": 16,
}
SMALL_FLAGS = [word for name, value in SMALL.items() for word in (f"--{name}", str(value))]
SMALL["video"] = False
SMALL_FLAGS.append("--no-video")


def rollout(env, steps, action=0.0, *, stagger=False):
    """The last state, and the transitions of so many steps with one action."""
    action = jnp.broadcast_to(jnp.array(action, float), (env.worlds, env.spec.action_size))

    @jax.jit
    def play():
        state, _ = env.reset(jax.random.key(0), stagger=stagger)
        return jax.lax.scan(lambda state, _: env.step(state, action), state, length=steps)

    return jax.device_get(play())


def training(directory, config, learner=None, evaluator=None, **callbacks):
    """A run's loop, in this process."""
    directory.path.mkdir(exist_ok=True)
    usual = _learner_and_evaluator(replace(config, steps=1, checkpoint=CheckpointConfig()))
    parts = learner or usual[0], evaluator or usual[1]
    return Training(directory, config, *parts, Callbacks(**callbacks))


@functools.cache
def _learner_and_evaluator(config):
    """Shared, so that their programs are compiled once."""
    return make_learner(config, make_env(config, config.learner.worlds)), make_evaluator(config)


def as_shipped():
    """An environment in which XLA compiles as it does for users, not as conftest.py has it."""
    return {name: value for name, value in os.environ.items() if name != "XLA_FLAGS"}


def start(*arguments, under=(), **popen):
    """The real command, in a process and a session of its own."""
    return subprocess.Popen(
        [*under, sys.executable, "-m", "surefoot", *map(str, arguments)],
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": Path(__file__).parent}
        | popen,
        text=True,
        start_new_session=True,
    )


def command(*arguments, **popen):
    with start(*arguments, **popen) as process:
        out, err = process.communicate(timeout=500)
    return subprocess.CompletedProcess(arguments, process.returncode, out, err)


def last_checkpoint(run):
    return tensor_files.load(max(Path(run, "checkpoints").glob("step-*.safetensors")))


def assert_same_run(run, reference):
    """The same bits in the last checkpoint and the best policy, and the same metrics."""
    best = [
        tensor_files.load(Path(path, "best", "policy.safetensors")) for path in (run, reference)
    ]
    for (ours, _), (theirs, _) in (map(last_checkpoint, (run, reference)), best):
        assert ours.keys() == theirs.keys()
        for name in ours:
            np.testing.assert_array_equal(ours[name], theirs[name], err_msg=name)
    assert untimed_metrics(run) == untimed_metrics(reference)


def untimed_metrics(run):
    lines = map(json.loads, Path(run, "metrics.jsonl").read_text().splitlines())
    return [{k: v for k, v in line.items() if not k.startswith("time/")} for line in lines]


def wait_until(condition, process):
    deadline = time.monotonic() + 500
    while not condition():
        assert process.poll() is None, process.communicate()
        if time.monotonic() > deadline:
            process.kill()
        time.sleep(0.005)


def family(process):
    return psutil.Process(process.pid).children(recursive=True)


def worker_of(process):
    return next(child for child in family(process) if child.cmdline()[-2:-1] == ["surefoot.worker"])
