"""Wheels, passive joints, other axes and guessed values, from training to the check."""

import jax
import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose
from small_robots import biped, five_bar_quadruped, quadruped

import surefoot
from surefoot.deploy.check.controller import Controller
from surefoot.deploy.check.rig import Rig
from surefoot.deploy.check.robots import Robots
from surefoot.deploy.check.trials import faults_of
from surefoot.deploy.export import to_model
from surefoot.envs.task_env import TaskEnv
from surefoot.sim.robots.reading.source import open_source
from surefoot.training.config import new_config, side_effects
from surefoot.training.setup import make_learner

MOUNT = '<link name="root"/><joint name="mount" type="fixed"><parent link="root"/>'
MOUNT += '<child link="trunk"/><origin rpy="-1.5708 -1.5708 0"/></joint>'


def walk(text, folder, **options):
    (file := folder / "robot.xml").write_text(text)
    return surefoot.Walk(robot_file=str(file), **options)


def exported(task, folder, size=0.0):
    """A policy with random weights of that size, its export, and the robot's own file."""
    env, rng = TaskEnv(task, 2), np.random.default_rng(0)
    shapes = make_learner(new_config(task, {"learner.worlds": 2}), env).template().agent.policy
    policy = jax.tree.map(lambda leaf: np.float32(rng.uniform(0, size, leaf.shape)), shapes)
    (folder / "policy.onnx").write_bytes(to_model(env, policy, {}).SerializeToString())
    controller = Controller(folder / "policy.onnx")
    return env, policy, controller, Rig(open_source(folder / "robot.xml"), controller)


def test_wheels_take_the_same_speeds_in_training_and_in_the_export(tmp_path):
    env, policy, controller, rig = exported(walk(quadruped(wheels=True), tmp_path), tmp_path, 0.1)

    @jax.jit
    def first_step(key):
        state, observation = env.reset(key)
        after, _ = env.step(state, policy(observation))
        return state.episodes.world.memory["sensors"], after.episodes.world.ctrl

    sensors, commands = jax.device_get(first_step(jax.random.key(0)))
    is_wheel = controller.modes == "velocity"
    assert is_wheel.tolist() == [False, False, False, True] * 4
    assert not controller.kp[is_wheel].any()
    sensors["joint_pos"] = sensors["joint_pos"] + 100 * is_wheel  # as after a long drive
    memory = np.zeros((2, controller.memory_size), np.float32)
    assert np.abs(commands[:, is_wheel]).max() > 0.1
    assert_allclose(controller(sensors, memory)[0], commands, atol=1e-3)

    robots = Robots(rig, rig.model, 1, late=0)
    for _ in range(100):
        robots.advance((rig.at_rest + 5 * is_wheel)[None])
    assert robots.sense()[1][0, 0] == pytest.approx(5 * 0.06, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("text", [five_bar_quadruped(), quadruped(extra=MOUNT)], ids=["bars", "y"])
def test_it_stands_in_training_and_on_its_own_file(text, tmp_path):
    task = walk(text, tmp_path, push_speed=0.0)
    env, _, controller, rig = exported(task, tmp_path, 1e-9)

    @jax.jit
    def stand(key):
        def step(state, _):
            return env.step(state, np.zeros((2, env.spec.action_size), np.float32))

        return jax.lax.scan(step, env.reset(key)[0], length=50)[1]

    assert not stand(jax.random.key(0)).done.any()
    assert not [*faults_of(rig, controller, lambda: None)]
    robots = Robots(rig, rig.model, 1, late=0)
    robots.push(np.array([1.0]))
    sensors, motion = robots.sense()
    assert_allclose([sensors["gravity"][0], motion[0]], [[0, 0, -1], [1, 0, 0]], atol=1e-4)


def test_a_policy_that_shakes_or_falls_on_the_original_is_named(tmp_path):
    *_, rig = exported(walk(quadruped(), tmp_path), tmp_path, 1e-9)

    class Jittery(Controller):
        def __call__(self, sensors, memory):
            return rig.at_rest + self.size * (1 - 2 * memory[:, :1]), 1 - memory

    class Limp(Controller):
        def __call__(self, sensors, memory):
            return 1.7 * np.tile(rig.at_rest, (len(memory), 1)), memory

    shaking, falling = (kind(tmp_path / "policy.onnx") for kind in (Jittery, Limp))
    shaking.size = 0.3
    assert "W while it stands" in next(faults_of(rig, shaking, lambda: None))
    assert [*faults_of(rig, falling, lambda: None)] == ["falls in 2 of 2 episodes"]


def test_what_was_guessed_is_randomized_and_nothing_else(tmp_path):
    def drawn(effort):
        task = walk(quadruped(effort=effort), tmp_path)
        keys = jax.random.split(jax.random.key(0), 200)
        return task.model, jax.jit(jax.vmap(task.randomize))(keys)

    model, fields = drawn(1000)
    factors = fields["dof_armature"][:, 6:] / model.dof_armature[6:]
    assert_allclose([factors.min(), factors.max()], [1 / 3, 3], rtol=0.1)
    factors = fields["actuator_forcerange"] / model.actuator_forcerange
    assert_allclose([factors.min(), factors.max()], [0.6, 1], rtol=0.05)
    assert "actuator_forcerange" not in drawn(9)[1]


@pytest.mark.parametrize("kind", [surefoot.Go1Walk, surefoot.Go2Walk, surefoot.G1Walk])
def test_with_body_collisions_it_stands_on_its_feet_alone_and_lies_on_its_body(kind):
    task = kind(body_collisions=True)
    model, body = task.model, task.body
    data = mujoco.MjData(model)
    sunk = 0.22 * body.foot_radii[0]  # 5 mm for the Go1, and short of the rods in a flat foot
    data.qpos[2], data.qpos[body.qpos_index] = body.standing_height - sunk, body.default_pose
    mujoco.mj_forward(model, data)
    assert set(data.contact.geom.max(1)) == set(body.foot_geoms)
    assert not model.geom_bodyid[data.contact.geom.min(1)].any()

    data.ctrl, data.qpos[3:7] = body.default_pose, (0.7, 0.7, 0, 0)  # on its side
    mujoco.mj_step(model, data, 200)
    assert data.qpos[2] > 0.03
    assert body.mass == kind().body.mass


def test_with_body_collisions_crossed_legs_meet():
    def contacts(**options):
        task = surefoot.G1Walk(**options)
        data = mujoco.MjData(task.model)
        data.qpos[2] = 2
        data.joint("left_hip_roll_joint").qpos, data.joint("right_hip_roll_joint").qpos = (
            -0.25,
            0.25,
        )
        mujoco.mj_forward(task.model, data)
        return data.ncon

    assert contacts(body_collisions=True) > contacts() == 0


def test_rough_ground_turns_body_collisions_on_unless_it_is_told_not_to():
    def colliding(task):
        return np.count_nonzero(task.model.geom_conaffinity[task.model.geom_bodyid > 0])

    assert colliding(surefoot.Go1WalkRough()) > 4
    assert colliding(surefoot.Go1WalkRough(body_collisions=False)) == 4
    assert colliding(surefoot.Go1Walk()) == 4


def test_a_biped_gets_a_recipe_of_its_own_without_a_notice(tmp_path):
    def config_of(text):
        (file := tmp_path / f"{len(text)}.urdf").write_text(text)
        config = new_config("Walk", options := {"task.robot_file": str(file)})
        assert side_effects("Walk", options, config) == {}
        return config

    two, four = config_of(biped()), config_of(quadruped())
    assert two.learner == new_config("G1Walk", {"steps": two.steps}).learner != four.learner
    assert two.task.robot.gait_scale > four.task.robot.gait_scale == 1


def test_the_embedded_go2_is_read_as_its_makers_file_is(shared):
    ours = surefoot.Go2Walk()
    theirs = surefoot.Walk(robot_file=str(shared / "robots/unitree_go2/go2_description.urdf"))
    order = [theirs.body.joint_names.index(name) for name in ours.body.joint_names]
    for name in "default_pose", "kp", "torque_limits", "joint_limits":
        assert_allclose(getattr(ours.body, name), getattr(theirs.body, name)[order], 2e-3, 2e-3)
    inertias = [task.model.dof_M0[6:] for task in (ours, theirs)]
    assert_allclose(inertias[0], inertias[1][order], rtol=2e-3)
