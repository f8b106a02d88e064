"""Observations through cameras, and their export."""

import itertools
import json
import subprocess
import sys

import equinox as eqx
import jax
import numpy as np
import onnxruntime
import pytest
from support import Puck, as_shipped

import surefoot
from surefoot.deploy.export import to_model
from surefoot.rl.algorithms.ppo import PPO

SMALL = {"task.pixels.size": "24 16", "task.episode_length": 4}


def history(env, steps):
    """The first observation, and each transition, under a steady push."""
    state, first = jax.jit(env.reset)(jax.random.key(0))
    step, transitions = jax.jit(env.step), []
    for _ in range(steps):
        state, transition = step(state, np.ones((env.worlds, env.spec.action_size), np.float32))
        transitions.append(transition)
    return jax.device_get((first, transitions))


@pytest.fixture(scope="module")
def cartpole():
    options = {"task.episode_length": 6}
    return history(surefoot.load("CartpoleBalancePixels", worlds=2, options=options), 6)


@pytest.mark.slow
def test_the_actor_gets_three_grey_frames_as_bytes_and_no_state(cartpole):
    first, _ = cartpole
    assert (first["pixels"].shape, first["pixels"].dtype) == ((2, 64, 64, 3), np.uint8)
    assert (first["actor"].shape, first["critic"].shape) == ((2, 0), (2, 5))


def test_frames_come_newest_first_and_none_outlives_its_episode(cartpole):
    first, transitions = cartpole
    stacks = [first["pixels"], *(t.final_observation["pixels"] for t in transitions)]
    for before, after in itertools.pairwise(stacks):
        np.testing.assert_array_equal(after[..., 1:], before[..., :2])
    assert (stacks[-1][..., 0] != stacks[-1][..., 1]).any()
    assert transitions[-1].truncated.all()
    for fresh in (first["pixels"], transitions[-1].observation["pixels"]):
        assert (fresh == fresh[..., :1]).all()


@pytest.mark.slow
def test_both_engines_show_the_same(cartpole):
    env = surefoot.load("CartpoleBalancePixels", worlds=2, physics="mjx")
    ours, theirs = history(env, 0)[0]["pixels"], cartpole[0]["pixels"]
    assert (np.abs(ours.astype(int) - theirs) > 2).mean() < 0.001


def test_grey_is_the_luma_of_the_colours(cartpole):
    env = surefoot.load("CartpoleBalancePixels", worlds=2, options={"task.pixels.grey": False})
    rgb = history(env, 0)[0]["pixels"][..., :3]
    np.testing.assert_allclose(
        cartpole[0]["pixels"][..., 0], rgb @ [0.2989, 0.587, 0.114], atol=0.51
    )


class Still(surefoot.CartpoleBalancePixels):
    def reset(self, world, key):
        return world

    def act(self, world, action, key):
        return world


@pytest.mark.slow
def test_a_look_is_drawn_for_each_world_and_lasts_an_episode():
    options = SMALL | {"task.pixels.variation.colours": 0.2}
    _, (*_, last) = history(surefoot.load(Still, worlds=2, options=options), 4)
    old, new = last.final_observation["pixels"], last.observation["pixels"]
    assert (old == old[..., :1]).all()
    assert (old[0] != old[1]).any()
    assert (old != new).any()


def test_what_a_task_randomizes_shows():
    class Swelling(Puck):
        def reset(self, world, key):
            return world

        def randomize(self, key):
            return {"geom_size": self.model.geom_size * jax.random.uniform(key, minval=0.2)}

    env = surefoot.load(Swelling, worlds=4, options={"task.pixels.cameras": "overview"})
    state, observation = jax.jit(env.reset)(jax.random.key(0))
    areas = observation["pixels"].any(axis=3).sum(axis=(1, 2))
    radii = state.episodes.world.parameters["geom_size"][:, 0, 0]
    assert np.argsort(areas).tolist() == np.argsort(radii).tolist()


def test_the_arm_knows_of_its_target_only_by_sight():
    env = surefoot.load("Fr3ReachPixels", worlds=32)
    assert env.actor_terms == {"joint_pos": 7, "joint_vel": 7}
    red, green, _ = np.moveaxis(history(env, 0)[0]["pixels"].reshape(32, -1, 2, 3), -1, 0)
    assert (red > 2 * green.astype(int) + 20).any(axis=1).mean() > 0.8


def lively(policy):
    """With actions large enough to tell apart."""
    return eqx.tree_at(lambda p: p.network.head.weights[-1], policy, replace_fn=lambda w: 100 * w)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "options", "inputs"),
    [
        ("CartpoleBalancePixels", {"size": "24 20"}, {"image", "memory"}),
        ("Fr3ReachPixels", {}, {"image", "obs"}),
        (
            "Go1Walk",
            {"cameras": "head", "size": "16 16", "history": 2, "proprioception": "all"},
            {"image", "memory", "joint_pos", "joint_vel", "gyro", "gravity", "command"},
        ),
    ],
)
def test_onnx_runtime_acts_as_the_policy_does_from_single_frames(task, options, inputs):
    env = surefoot.load(task, worlds=2, options={f"task.pixels.{k}": v for k, v in options.items()})
    start = PPO(surefoot.PPOConfig(), env).init(0)
    policy, state, observation = lively(start.agent.policy), start.env, start.observation
    session = onnxruntime.InferenceSession(to_model(env, policy, {}).SerializeToString())
    feed = {i.name: np.zeros((2, *i.shape[1:]), np.float32) for i in session.get_inputs()}
    assert feed.keys() == inputs
    about = json.loads(session.get_modelmeta().custom_metadata_map["image"])
    assert tuple(about["cameras"]) == env.task.pixels.cameras

    step, act = jax.jit(lambda *a: env.step(*a, restart=False)), jax.jit(policy.__call__)
    for _ in range(8):
        feed["image"] = np.float32(observation["pixels"][..., : feed["image"].shape[-1]])
        sensors = state.episodes.world.memory.get("sensors", {"obs": observation["actor"]})
        feed |= {name: np.asarray(value) for name, value in sensors.items() if name in feed}
        output, *memory = session.run(None, feed)
        feed |= dict(zip(["memory"], memory, strict=False))
        action = act(observation)
        state, transition = step(state, action)
        observation = transition.observation
        expected = state.episodes.world.ctrl if task == "Go1Walk" else action
        assert np.abs(action).max() > 0.01
        np.testing.assert_allclose(output, expected, atol=1e-4)


FIRST_THING = """
import resource, sys, jax, numpy, surefoot
env = surefoot.load("CartpoleBalancePixels", worlds=4096)
state, _ = jax.jit(env.reset)(jax.random.key(0))
_, transition = jax.jit(env.step)(state, numpy.zeros((4096, 1), "float32"))
assert transition.observation["pixels"].reshape(4096, -1).max(1).min() > 0
unit = 1 if sys.platform == "darwin" else 1024
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit)
"""


@pytest.mark.slow
def test_4096_worlds_are_the_first_thing_that_a_process_does():
    result = subprocess.run(
        [sys.executable, "-c", FIRST_THING], env=as_shipped(), check=True, stdout=subprocess.PIPE
    )
    assert int(result.stdout) < 4e9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cameras": "fixd"}, "Unknown camera 'fixd'. Choose from: fixed, overview."),
        ({"proprioception": "speed"}, "Choose from: cart_position, .*, all."),
        ({"size": "8000 8000"}, r"4,096 worlds, on 8,000 x 8,000 pixels .* [\d,.]+ GB, and "),
        ({"size": "64 0"}, "above 0"),
        ({"cameras": ""}, "mean nothing without task.pixels.cameras"),
        ({"history": 0}, "above 0"),
        ({"variation.colours": 2}, "from 0 to 1"),
    ],
)
def test_bad_settings_are_refused(options, message):
    options = {f"task.pixels.{name}": value for name, value in options.items()}
    with pytest.raises(surefoot.InputError, match=message):
        surefoot.load("CartpoleBalancePixels", worlds=4096, options=options)


def test_what_the_actor_could_never_see_is_refused():
    class Flickering(surefoot.CartpoleBalancePixels):
        def randomize(self, key):
            return {"light_cutoff": self.model.light_cutoff}

    with pytest.raises(surefoot.InputError, match="varies light_cutoff"):
        jax.eval_shape(surefoot.load(Flickering).reset, jax.random.key(0))
    with pytest.raises(surefoot.InputError, match="No camera can see the joystick"):
        surefoot.load("Go1Walk", options={"task.pixels.cameras": "head"})
