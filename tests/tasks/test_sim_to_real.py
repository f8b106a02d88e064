"""The walking task's sim-to-real options, its ground, and the curriculum that scales them."""

import dataclasses

import jax
import mujoco
import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from support import Puck

import surefoot
from surefoot.deploy.export import to_model
from surefoot.mdp.actuators import Motors, delayed
from surefoot.tasks.locomotion.motion import Motion
from surefoot.tasks.locomotion.rewards import reward_terms
from surefoot.training.config import new_config
from surefoot.training.setup import make_learner

HARD = {
    "task.max_latency": 0.05,
    "task.sensor_noise": 0,
    "task.motors.drop_rate": 0.25,
    "task.motors.zero_offset": 0.05,
    "task.motors.max_kp": 30,
    "task.randomization.gyro_bias": 0.1,
    "task.randomization.tilt_bias": 0.02,
}
WORLDS = 400


@pytest.fixture(scope="module")
def env():
    return surefoot.load("Go1WalkRough", worlds=WORLDS, options=HARD)


@pytest.fixture(scope="module")
def starts(env):
    """New worlds at the curriculum's start, half way, and end."""
    keys = jax.random.split(jax.random.key(0), (WORLDS, 2))
    draw = jax.jit(jax.vmap(env._draw, (0, None)))
    return [jax.device_get(draw(keys, {"level": np.float32(level)}).world) for level in (0, 0.5, 1)]


def test_a_target_can_be_several_control_steps_late():
    targets = np.float32([[8], [4], [2], [1]])
    shown = {late: delayed(targets, np.float32(late), 2)[:, 0].tolist() for late in (0, 3, 4.5, 6)}
    assert shown == {0: [8, 8], 3: [2, 4], 4.5: [1.5, 2], 6: [1, 1]}


def test_sensors_keep_a_bias_and_the_motors_share_the_joints_zeros(env, starts):
    world = starts[2]
    sensors, bias = world.memory["sensors"], world.memory["bias"]
    assert_allclose(sensors["joint_pos"] - world.qpos[:, 7:], bias["joint_pos"], atol=1e-6)
    assert_allclose(sensors["gyro"] - world.qvel[:, 3:6], bias["gyro"], atol=1e-6)
    reaches = [np.abs(bias[name]).max() for name in ("joint_pos", "gyro", "gravity")]
    assert_allclose(reaches, [0.05, 0.1, 0.02], rtol=0.02)

    keys = jax.random.split(jax.random.key(1), WORLDS)
    after = jax.jit(jax.vmap(env.task.act))(world, np.full((WORLDS, 12), 0.1, np.float32), keys)
    lost = (after.memory["sent"][:, 0] == world.memory["sent"][:, 0]).all(1)
    assert lost.mean() == pytest.approx(0.25, abs=0.06)
    assert after.memory["sent"].shape[1] == 3
    assert_allclose((after.ctrl[:, 0] + bias["joint_pos"])[lost], world.ctrl[lost], atol=1e-6)


def test_a_fast_motor_pulls_less_and_brakes_as_hard(env):
    body, speed = env.task.body, np.repeat([0, 10, 25], 4)
    for sign, shares in ((1, [1, 0.5, 0]), (-1, [1, 1, 1])):
        target = Motors(no_load_speed=20).within_reach(sign * 99.0, body, np.zeros(12), speed, 1)
        torque = body.kp * target - body.kd * speed
        assert_allclose(torque / body.torque_limits, sign * np.repeat(shares, 4), atol=1e-5)


def test_capped_gains_are_those_of_the_model_and_of_the_export(env):
    assert (
        env.task.controller_metadata()["kp"]
        == env.task.model.actuator_gainprm[:, 0].tolist()
        == [30] * 12
    )


def test_the_level_scales_every_hardship(env, starts):
    def hardships(world):
        mass = world.parameters["body_mass"] - np.float32(env.task.model.body_mass)
        return mass, world.memory["latency"], *world.memory["bias"].values()

    for none, half, whole in zip(*map(hardships, starts), strict=True):
        assert not none.any()
        assert whole.any()
        assert_allclose(half, whole / 2, atol=1e-5)
    ground = env.task.ground
    bumps = [np.asarray(jax.jit(ground.height)(world.qpos[:, :2])).max() for world in starts]
    assert bumps[0] < 0.35 * ground.roughness < bumps[1] < 0.7 * ground.roughness < bumps[2]


def test_the_grounds_height_is_mujocos_and_no_robot_starts_in_it(env, starts):
    model, qpos = env.task.model, starts[2].qpos
    data, expected, depths = mujoco.MjData(model), [], []
    for row in qpos:
        data.qpos = row
        mujoco.mj_fwdPosition(model, data)
        depths.append(data.contact.dist.min(initial=0))
        above = np.array([*row[:2], 1.0])
        expected.append(1 - mujoco.mj_rayHfield(model, data, 0, above, np.array([0, 0, -1.0])))
    assert_allclose(jax.jit(env.task.ground.height)(qpos[:, :2]), expected, atol=1e-5)
    assert np.quantile(depths, 0.05) > -0.02


@dataclasses.dataclass(frozen=True)
class Graded(Puck):
    """Fails when it is pushed to the right."""

    episode_length: int = 2

    def failed(self, world):
        return world.ctrl[0] > 0

    def reward(self, world, action):
        return {"difficulty": world.level}

    def declare_curricula(self):
        return {"level": surefoot.mdp.survival()}


def test_training_climbs_while_episodes_last_and_evaluation_is_at_the_top():
    env = surefoot.load(Graded, worlds=8)
    pushes = np.repeat(np.float32([-1, 1]), [20, 4])[:, None, None] * np.ones((8, 1), np.float32)

    def play(stagger):
        return jax.lax.scan(env.step, env.reset(jax.random.key(0), stagger=stagger)[0], pushes)[1]

    training, judging = (jax.jit(play, static_argnums=0)(stagger) for stagger in (True, False))
    assert training.reward[0].max() == 0
    assert training.reward[19].min() == training.level[19] == 1
    assert training.level[20:].tolist() == [0.5, 0, 0, 0]
    assert (judging.reward == 1).all()


def test_the_g1s_export_has_a_target_for_every_joint_as_in_training():
    config = new_config("G1Walk", {"learner.worlds": 2})
    env, rng = surefoot.load("G1Walk", worlds=2), np.random.default_rng(0)
    shapes = make_learner(config, env).template().agent.policy
    policy = jax.tree.map(lambda leaf: np.float32(rng.uniform(0, 0.1, leaf.shape)), shapes)
    session = onnxruntime.InferenceSession(to_model(env, policy, {}).SerializeToString())

    @jax.jit
    def first_step(key):
        state, observation = env.reset(key)
        after, transition = env.step(state, policy(observation))
        return state.episodes.world.memory["sensors"], after.episodes.world.ctrl, transition

    sensors, targets, transition = jax.device_get(first_step(jax.random.key(0)))
    (exported,) = session.run(["joint_target"], sensors | {"memory": np.zeros((2, 13), np.float32)})
    assert_allclose(exported, targets, atol=1e-5)
    moved = (exported != env.task.body.default_pose).any(0)
    assert moved.tolist() == [True] * 12 + [False] * 17
    assert "crossing" in transition.reward_terms


@pytest.mark.parametrize(("speed", "steps_on"), [(0.1, False), (0.8, True)])
def test_a_biped_that_is_told_to_stand_may_step_until_it_has_slowed_down(speed, steps_on):
    task = surefoot.G1Walk()
    robot, body = task.robot, task.body
    mid_swing = (robot.swing_share / 2 - robot.foot_phases[0]) % 1

    def gait(lift, recovery_steps):
        motion = Motion(
            height=body.standing_height,
            velocity=np.array([speed, 0, 0]),
            gyro=np.zeros(3),
            gravity=np.array([0, 0, -1]),
            joint_pos=body.default_pose,
            joint_vel=0,
            power=0,
            sole_heights=np.array([lift * robot.swing_height, 0]),
            stance_width=0.2,
            foot_velocities=np.zeros((2, 3)),
        )
        given = {"command": np.zeros(3), "phase": mid_swing, "target_change": 0}
        return reward_terms(robot, body, motion, recovery_steps=recovery_steps, **given)["gait"]

    assert (gait(1, True) > gait(0, True)) == steps_on
    assert gait(1, False) < gait(0, False)
