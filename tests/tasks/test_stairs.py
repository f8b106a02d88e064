"""Walking on terrain, the height scan, and getting up."""

import dataclasses
import json
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from support import rollout

import surefoot
from surefoot.core.run_directory import RunDirectory
from surefoot.deploy.export import to_model
from surefoot.envs.task_env import TaskEnv
from surefoot.training.config import new_config
from surefoot.training.lookup import make_task
from surefoot.worker import delivery, robots

STORED = Path(__file__).parents[1] / "stored"
STAIRS = {
    "ground.terrain.kinds": "stairs_up",
    "ground.terrain.levels": 1,
    "ground.terrain.stairs_up.height": 0.1,
    "ground.terrain.stairs_up.tread": (0.3, 0.3),
}
FIRST_EDGE = -2.6


@pytest.fixture(scope="module")
def env():
    return TaskEnv(make_task("Go1WalkStairs", STAIRS), 16)


@pytest.fixture(scope="module")
def worlds(env):
    return jax.jit(env.reset)(jax.random.key(0))[0].episodes.world


def standing_at(env, worlds, x, z=0.0, yaw=0.0):
    body, world = env.task.body, jax.tree.map(lambda leaf: leaf[0], worlds)
    pose = np.array([x, 0, z + body.standing_height, np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)])
    world = body.placed(world, pose=pose, twist=np.zeros(6), joint_pos=body.default_pose)
    data, parameters = jax.tree.map(lambda leaf: leaf[None], (world.data, world.parameters))
    data = env.engine.forward(data, parameters, jnp.ones(1, bool))
    return dataclasses.replace(world, data={name: rows[0] for name, rows in data.items()})


def test_the_scan_turns_with_the_robot_and_reads_its_height_above_the_steps(env, worlds):
    task, x = env.task, FIRST_EDGE - 0.25
    for yaw, towards in (0, (1, 0)), (np.pi / 2, (0, -1)):
        world = standing_at(env, worlds, x, yaw=yaw)
        steps = np.maximum(0, np.ceil((task.ground.scan.points @ towards - 0.25) / 0.3))
        reading = task.declared_sensors["height_scan"].read(world)
        assert_allclose(reading, task.body.standing_height - 0.1 * steps, atol=1e-5)
        assert_allclose(task.draw_markers(world)[-len(steps) :, 0, 2], 0.1 * steps, atol=1e-5)


def test_a_reading_has_noise_one_offset_and_drop_outs(env, worlds):
    task = make_task(env.task, {"ground.scan.drop_rate": 0.2, "ground.scan.offset": 0.1})

    @jax.jit
    def read():
        world = task.reset(jax.tree.map(lambda leaf: leaf[0], worlds), jax.random.key(1))
        noise = surefoot.mdp.uniforms(jax.random.key(0), **task.noise_bounds("height_scan"))
        true = task.declared_sensors["height_scan"].read(world)
        return task.noisy_readings(world, noise)["height_scan"], true, world.memory["bias"]

    reading, true, bias = jax.device_get(read())
    errors, offset = (reading - true)[reading < 10], bias["height_scan"]
    assert 5 <= (reading == 10).sum() <= 20
    assert 0 < abs(offset) <= 0.1
    assert 0.02 < np.abs(errors - offset).max() <= 0.025


def test_a_robot_is_judged_from_the_ground_that_is_there(env, worlds):
    task = env.task
    below, above = standing_at(env, worlds, -3.3), standing_at(env, worlds, 0, z=0.6)
    rates = [jax.jit(task.reward_rates)(world, jnp.zeros(12)) for world in (below, above)]
    for name in "height", "tilt", "gait":
        assert rates[1][name] == pytest.approx(float(rates[0][name]), abs=1e-3)
    assert not task.failed(above)
    assert task.check_endings(standing_at(env, worlds, 0, z=0.4))["too_low"]


def test_a_swinging_foot_must_rise_higher_in_front_of_a_step(env, worlds):
    def gait(x):
        world = env.task.with_command(standing_at(env, worlds, x), jnp.array([0.5, 0, 0]))
        world = world.remember(controller=world.memory["controller"] | {"phase": 0.25})
        lifted = world.site_xpos.at[env.task.body.foot_sites[np.array([0, 3])], 2].add(0.07)
        world = dataclasses.replace(world, data=world.data | {"site_xpos": lifted})
        return jax.jit(env.task.reward_rates)(world, jnp.zeros(12))["gait"]

    assert gait(FIRST_EDGE - 0.26) < 0.5 * gait(FIRST_EDGE - 0.8)


def test_each_robot_is_steered_to_its_goal(worlds):
    way = worlds.memory["course"]["goal"] - worlds.qpos[:, :2]
    off = np.angle((way @ np.array([1, 1j])) / (worlds.qpos[:, 3] + 1j * worlds.qpos[:, 6]) ** 2)
    forward, sideways, turn = worlds.memory["sensors"]["command"].T
    assert (forward > 0.3).all()
    assert not sideways.any()
    assert_allclose(turn, 1.5 * off, atol=1e-4)


@pytest.fixture(scope="module")
def exported(env, tmp_path_factory):
    policy, rng = new_config(env.task, {}).learner._blank_policy(env.spec), np.random.default_rng(0)
    stirred = jax.tree.map(
        lambda w: w + 0.005 * rng.normal(size=w.shape).astype("f"), policy.network
    )
    file = tmp_path_factory.mktemp("stairs") / "policy.onnx"
    onnx.save(to_model(env, dataclasses.replace(policy, network=stirred), {}), file)
    return file


def test_the_export_reads_the_scan_and_takes_a_missing_point_for_level_ground(exported):
    session = onnxruntime.InferenceSession(exported)
    points = json.loads(session.get_modelmeta().custom_metadata_map["scan_points"])
    feed = {each.name: np.zeros((1, *each.shape[1:]), np.float32) for each in session.get_inputs()}

    def targets(first):
        scan = np.float32([[first] + [0.25] * (len(points) - 1)])
        return session.run(["joint_target"], feed | {"height_scan": scan})[0]

    assert np.abs(targets(-0.5) - targets(0.25)).max() > 1e-5
    for missing in 10, np.inf, np.nan:
        assert_allclose(targets(missing), targets(0.25), atol=1e-6)


def test_check_finds_that_a_robot_that_only_stands_crosses_nothing(exported):
    (row,) = robots.check(exported, None, "Go1WalkStairs", 2, "stairs-down", 0.1)
    assert row == {"terrain": "stairs_down", "height": 0.1, "episodes": 2, "crossed": 0, "falls": 0}


def test_terrain_changes_nothing_in_the_controller():
    flat, rough = (make_task("Go1Walk", options) for options in ({}, STAIRS))
    assert flat.controller_metadata() == rough.controller_metadata()
    assert flat.actions.scale.tolist() == rough.actions.scale.tolist()
    assert any("--task.high-steps" in text for text in rough.find_warnings())


@pytest.mark.slow
def test_a_robot_that_keeps_its_default_pose_seldom_gets_up():
    _, transitions = rollout(TaskEnv(surefoot.Go1GetUp(), 32), 250)
    success, counts = transitions.measures["success_rate"]
    assert not transitions.diverged.any()
    assert counts.sum(0).tolist() == [1] * 32
    assert success[-1].mean() < 0.3


def test_getting_up_counts_only_if_the_robot_stands_from_the_deadline_on():
    task = surefoot.Go1GetUp()
    worlds = jax.jit(TaskEnv(task, 32).reset)(jax.random.key(0))[0].episodes.world

    @jax.jit
    def succeeds(last_step_down):
        world, body = jax.tree.map(lambda leaf: leaf[0], worlds), task.body
        for step, height in (last_step_down, 0.1), (250, body.standing_height):
            pose = np.array([0, 0, height, 1, 0, 0, 0])
            world = body.placed(world, pose=pose, twist=np.zeros(6), joint_pos=body.default_pose)
            world = task.update(dataclasses.replace(world, step=step), None)
        return task.measure(world)["success_rate"][0]

    assert succeeds(199)
    assert not succeeds(200)


def test_check_steers_a_policy_that_walks_over_a_low_terrain_and_not_a_high_one(tmp_path):
    run = RunDirectory(shutil.copytree(STORED / "walking-go1", tmp_path / "run"))
    delivery.export(run, None)
    low, high = (
        robots.check(run.path, None, None, 2, "stairs_up", h, run)[0] for h in (0.003, 0.3)
    )
    assert (low["crossed"], high["crossed"]) == (2, 0)


def test_a_flat_foot_rests_on_an_edge_between_its_heel_and_its_toes():
    task = make_task("G1WalkStairs", STAIRS)
    model, body, data = task.model, task.body, mujoco.MjData(task.model)
    data.qpos[body.qpos_index] = body.default_pose
    data.qpos[:3] = -3.3, 0, body.standing_height - 0.001
    mujoco.mj_forward(model, data)
    assert set(data.contact.geom.max(1)) == set(body.foot_geoms)

    # The toes are over the first step, but the foot leans back, so that only its middle can touch.
    data.qpos[3:7] = np.cos(-0.1), 0, np.sin(-0.1), 0
    mujoco.mj_forward(model, data)
    data.qpos[:3] += (FIRST_EDGE, 0, 0.1 + 0.005) - data.site_xpos[body.foot_sites].mean(0)
    mujoco.mj_forward(model, data)
    assert data.ncon >= 2
    assert not set(data.contact.geom.ravel()) & set(body.foot_geoms)
