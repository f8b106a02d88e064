"""What users do to the walking task: other things in the scene, stairs, terms and flags."""

import dataclasses

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from support import rollout

import surefoot
from surefoot import mdp

BOX = mujoco.mjtGeom.mjGEOM_BOX
CALM = {"task.push_speed": 0, "task.command_seconds": 1e9}


class OnAPlatform(surefoot.Go1Walk):
    """With a ball, a motor of its own, and a reward term besides."""

    def build(self):
        spec = super().build()
        spec.worldbody.add_geom(name="platform", type=BOX, size=(2, 2, 0.25), pos=(0, 0, 0.25))
        ball = spec.worldbody.add_body(name="ball", pos=(1, 0, 0.6))
        ball.add_freejoint(name="ball")
        ball.add_geom(size=(0.1, 0, 0), mass=0.3)
        spec.add_actuator(target="ball", trntype=mujoco.mjtTrn.mjTRN_JOINT)
        return spec

    def reward_rates(self, world, action):
        return super().reward_rates(world, action) | {"mine": -100.0 * (world.step > 20)}


@pytest.fixture(scope="module")
def on_a_platform():
    return rollout(surefoot.load(OnAPlatform, worlds=2, options=CALM), 25)


@pytest.mark.slow
def test_heights_are_measured_from_the_ground_that_is_there(on_a_platform):
    _, plain = rollout(surefoot.load("Go1Walk", worlds=2, options=CALM), 25)
    state, raised = on_a_platform
    assert (state.episodes.world.qpos[:, 2] > 0.5 + 0.15).all()
    for term in ("height", "gait"):
        means = [steps.reward_terms[term][10:].mean() for steps in (raised, plain)]
        assert means[0] == pytest.approx(means[1], abs=0.01)


def test_other_things_share_the_scene(on_a_platform):
    state, steps = on_a_platform
    assert not steps.done.any()
    np.testing.assert_allclose(state.episodes.world.qpos[:, 19:22], [[1, 0, 0.6]] * 2, atol=0.01)


def test_an_added_rate_counts_for_each_second_and_under_the_floor(on_a_platform):
    _, steps = on_a_platform
    np.testing.assert_allclose(steps.reward_terms["mine"][-1], -100 * 0.02)
    np.testing.assert_allclose(steps.reward[-1], 0, atol=1e-6)
    assert (steps.reward[19] > 0).all()


SHAPES = """
<mujoco><asset><mesh name="wedge" vertex="0 0 0 1 0 0 0 1 0 1 1 0 1 0 .5 1 1 .5"/></asset>
<worldbody>
  <body pos="0 0 9"><freejoint/><geom name="foot" size=".1"/></body>
  <geom type="box" size=".5 .5 .1" pos="0 0 .1"/>
  <geom type="box" size=".5 .5 .1" pos="2 0 .1" euler="10 20 30"/>
  <geom type="cylinder" size=".5 .3" pos="0 2 0"/>
  <body pos="2 1.5 0"><geom type="mesh" mesh="wedge"/></body>
  <geom type="box" size="9 9 .1" pos="0 0 3" group="2"/>
  <geom type="box" size="1 1 1" contype="0" conaffinity="0" group="2"/>
</worldbody></mujoco>
"""


def test_obstacles_are_as_high_as_mujocos_rays_find_them():
    """The ceiling and the shape that nothing can touch are no ground."""
    model = mujoco.MjModel.from_xml_string(SHAPES)
    mujoco.mj_kinematics(model, data := mujoco.MjData(model))
    points = np.c_[np.random.default_rng(0).uniform(-1, 3.2, (2000, 2)), np.full(2000, 2.0)]
    down, first_group = np.array([0, 0, -1.0]), np.eye(6, dtype=np.uint8)[0]
    rays = np.array([mujoco.mj_ray(model, data, p, down, first_group, 1, -1, None) for p in points])
    expected = np.where(rays < 0, -np.inf, 2 - rays)
    found = mdp.Obstacles(model, np.array([model.geom("foot").id]), []).height(jnp.array(points))
    assert np.isfinite(expected).mean() > 0.15
    assert np.isclose(found, expected, atol=0.005).mean() > 0.995  # but at sampled shapes' rims


def test_command_ranges_and_gains_are_options():
    options = {"task.commands.forward": "0.5 2", "task.commands.yaw": "0 0", "task.motors.kp": 50}
    env = surefoot.load("Go1Walk", worlds=200, options=options)
    commands = jax.jit(env.reset)(jax.random.key(0))[0].episodes.world.memory["sensors"]["command"]
    forward = commands[commands[:, 0] != 0, 0]
    assert (forward.min(), forward.max()) == pytest.approx((0.5, 2), abs=0.05)
    assert commands[:, 1].any()
    assert not commands[:, 2].any()
    assert set(env.task.model.actuator_gainprm[:, 0]) == {50}
    about = env.task.controller_metadata()
    assert (about["command_ranges"][0], about["kp"][0]) == ([0.5, 2], 50)
    with pytest.raises(surefoot.InputError, match="a low and then a high value"):
        surefoot.load("Go1Walk", options={"task.commands.forward": "1 0"})


def test_a_subclass_may_have_options_with_the_toolkits_words():
    words = ["commands", "sensors", "level", "success", "recipe", "files", "symmetry", "events"]
    fields = [(word, float, 1.0) for word in words]
    task = dataclasses.make_dataclass("Mine", fields, bases=(surefoot.Go1Walk,), frozen=True)
    assert surefoot.load(task).spec.observation_sizes["actor"] == 48


@pytest.mark.slow
def test_the_go1_can_be_driven_by_torques():
    class ByTorque(surefoot.Go1Walk):
        def declare_actions(self):
            return dataclasses.replace(super().declare_actions(), mode="torque", scale=10, kd=0)

    env = surefoot.load(ByTorque, options={"task.randomization.gains": 0})
    state, _ = rollout(env, 2, action=0.3)
    np.testing.assert_allclose(state.episodes.world.actuator_force, 3, rtol=1e-5)


@pytest.mark.parametrize(
    ("method", "function", "warning"),
    [
        ("update", lambda self, world, key: world, "does not call super"),
        ("declare_curricula", lambda self: {}, "starts at full difficulty"),
    ],
)
def test_an_override_that_forgets_its_parent_is_warned_of(method, function, warning):
    (said,) = type("Mine", (surefoot.Go1Walk,), {method: function})().find_warnings()
    assert warning in said
