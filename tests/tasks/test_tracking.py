"""Following a motion clip."""

import dataclasses
import json
import shutil

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import onnx
import onnxruntime
import pytest
from made_clips import FPS, as_rows, g1, swaying, write_csv
from numpy.testing import assert_allclose
from support import command, rollout

import surefoot
from surefoot import mdp
from surefoot.deploy.export import to_model
from surefoot.deploy.policy_file import open_policy
from surefoot.envs.task_env import TaskEnv
from surefoot.sim.clips.clip import Puppet
from surefoot.training.config import new_config
from surefoot.viz.ghost import Ghost
from surefoot.viz.live.session import Session
from surefoot.viz.video.config import VideoConfig
from surefoot.viz.video.recording import record

SECONDS = 4


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return write_csv(
        tmp_path_factory.mktemp("clip") / "sway.csv", as_rows(swaying(seconds=SECONDS))
    )


@pytest.fixture(scope="module")
def env(file):
    return TaskEnv(surefoot.G1Track(clip_file=file, fps=FPS, sensor_noise=0), 16)


@pytest.fixture(scope="module")
def start(env):
    return jax.jit(env.reset)(jax.random.key(0))


@pytest.fixture(scope="module")
def policy(env):
    blank, rng = new_config(env.task, {}).learner._blank_policy(env.spec), np.random.default_rng(0)
    network = jax.tree.map(lambda w: w + 0.02 * rng.normal(size=w.shape).astype("f"), blank.network)
    return dataclasses.replace(blank, network=network)


def errors_in(env, start, qpos, step):
    world = jax.tree.map(lambda leaf: leaf[0], start[0].episodes.world)
    world = world.replace(qpos=qpos).remember(
        controller=world.memory["controller"] | {"step": float(step)}
    )
    data, parameters = jax.tree.map(lambda leaf: leaf[None], (world.data, world.parameters))
    data = env.engine.forward(data, parameters, jnp.ones(1, bool))
    world = dataclasses.replace(world, data={name: rows[0] for name, rows in data.items()})
    return jax.jit(lambda world: (env.task.errors(world), env.task.check_endings(world)))(world)


def test_a_robot_in_the_clips_pose_has_no_error_and_one_elsewhere_has_its_own(env, start):
    qpos = env.task.clip.at(np.array([60 * 0.02]))[0]
    errors, endings = errors_in(env, start, qpos, 60)
    for name in "links", "joints", "feet", "gravity", "heading", "height", "drift":
        assert_allclose(getattr(errors, name), 0, atol=0.006, err_msg=name)
    assert not any(endings.values())

    errors, endings = errors_in(env, start, qpos + np.eye(36)[:3].sum(0) * 0.3, 60)
    assert errors.mean_link < 0.003
    assert_allclose(np.linalg.norm(errors.drift), 0.3 * np.sqrt(2), atol=1e-4)
    assert {cause for cause in endings if endings[cause]} == {"wrong_height", "foot_astray"}


@pytest.mark.slow
def test_with_no_corrections_the_arms_follow_the_clip(env):
    state, transitions = rollout(env, 15)
    assert not transitions.diverged.any()
    errors = jax.vmap(env.task.errors)(state.episodes.world)
    assert len(env.task.actions.names) == 29
    assert np.abs(errors.joints[:, 15:]).mean() < 0.015


def test_the_sensors_show_where_the_centre_of_mass_is_and_the_feet_push_it_back(env):
    task, data = env.task, mujoco.MjData(env.task.model)

    def centre_from_the_feet(qpos):
        data.qpos = qpos
        mujoco.mj_forward(task.model, data)
        return (data.subtree_com[1] - data.site_xpos[task.body.foot_sites].mean(0))[:2]

    qpos, change = np.float64(task.reference.frames.qpos[0]), np.zeros(task.model.nv)
    before, ankles = centre_from_the_feet(qpos), np.array([4, 10])
    change[4], change[6 + ankles] = 0.05, -0.05  # it leans forward over its ankles
    mujoco.mj_integratePos(task.model, qpos, change, 1)
    moved = centre_from_the_feet(qpos) - before
    sensors = {"joint_pos": qpos[7:], "gravity": -data.xmat[1, 6:], "heading": np.zeros(1)}
    sensors |= {"joint_vel": np.zeros(29), "gyro": np.zeros(3)}
    memory = task.initial_controller_memory()
    assert moved[0] > 0.03
    assert_allclose(task.actor_terms(sensors, memory)["balance"][:2], moved, atol=0.002)
    assert task._with_reflex(sensors, memory)["reflex"][ankles].min() > 0.03  # onto the toes


def test_an_episode_succeeds_a_second_and_a_half_after_the_clip(env, start):
    world = jax.tree.map(lambda leaf: leaf[0], start[0].episodes.world).remember(first_step=10.0)
    ends = [dataclasses.replace(world, step=50 * SECONDS - 10 + late) for late in (74, 75)]
    assert [jax.jit(env.task.check_endings)(end)["success"] for end in ends] == [False, True]


def test_only_a_beginner_is_steadied(env, start):
    world = jax.tree.map(lambda leaf: leaf[0], start[0].episodes.world)
    world = world.replace(qvel=world.qvel.at[0].add(1.0))

    def pull(level):
        own = dataclasses.replace(world, curriculum=world.curriculum | {"level": level})
        return env.task.act(own, jnp.zeros(29), None).qfrc_applied[0]

    beginner, adept = jax.jit(jax.vmap(pull))(jnp.array([0, world.level]))
    assert beginner < -100
    assert adept == 0


def test_episodes_start_anywhere_and_more_often_before_the_part_that_fails(env):
    reference, keys = env.task.reference, jax.random.split(jax.random.key(0), 2000)
    curriculum, failed = reference.curriculum(), reference.measures(jnp.float32(125), True)
    measures = {name: rate * weight for name, (rate, weight) in failed.items()}
    assert [name for name in measures if measures[name]] == ["failures_from/002.0"]
    rates = curriculum.update(curriculum.start, mdp.StepStatistics(256, 0, 1, {}, {}, measures))

    def shares(rates):
        seconds = 0.02 * jax.vmap(reference.draw_start, (0, None))(keys, rates)
        return np.histogram(seconds[seconds > 0], range(SECONDS + 1))[0] / len(keys)

    assert_allclose(shares(curriculum.final), 0.22, atol=0.03)
    assert_allclose(shares(rates), 0.095 + np.array([0, 2, 1, 0]) / 6, atol=0.03)


def test_the_export_holds_the_clip_and_commands_what_training_does(env, start, policy):
    session = onnxruntime.InferenceSession(to_model(env, policy, {}).SerializeToString())
    inputs = {each.name for each in session.get_inputs()}
    assert inputs == {"joint_pos", "joint_vel", "gyro", "gravity", "heading", "memory"}

    worlds, task = start[0].episodes.world, env.task
    steps = worlds.memory["controller"]["step"]
    feed = {
        name: np.array(jax.vmap(each.read)(worlds)) for name, each in task.declared_sensors.items()
    }
    feed["heading"] = feed["heading"][:, None]
    feed["memory"] = np.float32(np.c_[np.zeros((16, 2 * 29)), steps])
    target, memory = session.run(["joint_target", "next_memory"], feed)
    acted = jax.vmap(task.act, (0, 0, None))(worlds, policy(start[1]), None)
    assert len(np.unique(steps)) > 8
    assert_allclose(
        target, jax.vmap(task.controller_commands)(acted.memory["controller"]), atol=1e-4
    )
    assert_allclose(memory[:, -1], steps + 1)

    feed["memory"][:, -1] = task.reference.steps + 1
    assert_allclose(session.run(["next_memory"], feed)[0][:, -1], task.reference.steps + 1)


@pytest.mark.slow
def test_a_video_starts_with_the_clip_and_has_its_ghost_beside_the_robot(env, policy, tmp_path):
    shown = TaskEnv(env.task.adapted_for_video(), 1, time_limit=10)
    take = record(shown, policy, VideoConfig(tmp_path / "video.mp4"))
    assert_allclose(take.qpos[0], env.task.clip.qpos[0], atol=0.051)
    data = next(take.poses())
    robot, ghost = np.split(data.geom_xpos[1:], 2)
    aside = np.broadcast_to([0, 1.3 * env.task.body.standing_height, 0], robot.shape)
    assert_allclose(ghost - robot, aside, atol=0.08)


@pytest.mark.slow
def test_a_quadruped_from_a_file_follows_a_clip_too(tmp_path):
    (tmp_path / "go1.xml").write_text(mdp.go1.build().to_xml())
    puppet = Puppet(mdp.read_robot(str(tmp_path / "go1.xml"))[0])
    file = write_csv(tmp_path / "sway.csv", as_rows(swaying(puppet)))
    task = surefoot.Track(robot_file=str(tmp_path / "go1.xml"), clip_file=file, fps=FPS)
    _, transitions = rollout(TaskEnv(task, 8), 20)
    assert not transitions.diverged.any()
    assert transitions.measures["body_error"][0].mean() < 0.03
    with pytest.raises(surefoot.InputError, match="has 19 columns, and this robot needs 36"):
        mdp.read_clip(file, g1().robot, FPS)


@pytest.mark.slow
def test_a_run_keeps_its_clip_and_reports_where_it_fails(file, tmp_path):
    shutil.copy(file, tmp_path / "my clip.csv")
    small = ["--steps=1024", "--learner.worlds=16", "--evaluation.episodes=8", "--no-video"]
    clip = ["--clip", "my clip.csv", "--fps", FPS]
    result = command("train", "G1Track", *clip, *small, "--out", "run", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    (tmp_path / "my clip.csv").unlink()
    tilt = 2 * np.arcsin(np.linalg.norm(swaying(seconds=SECONDS)[:, 4:6], axis=1).max())
    assert_allclose(open_policy(tmp_path / "run/policy.onnx")[1]["clip_tilt"], tilt, atol=0.03)
    (tmp_path / "run/policy.onnx").unlink()
    surefoot.export(tmp_path / "run")
    metadata = {
        each.key: each.value for each in onnx.load(tmp_path / "run/policy.onnx").metadata_props
    }
    assert json.loads(metadata["clip_seconds"]) == SECONDS
    assert "Failures a second" in (tmp_path / "run/report.html").read_text()


@pytest.mark.slow
def test_inspect_films_a_clip_and_lists_its_flaws(tmp_path):
    rows = as_rows(swaying(seconds=1))
    rows[:, 2] += 0.05
    write_csv(tmp_path / "high.csv", rows)
    result = command("inspect", "--clip", "high.csv", "--fps", FPS, "--seconds", 0.2, cwd=tmp_path)
    assert "Feet float       frames 0-30" in result.stdout, result.stderr
    assert "After mending: never" in result.stdout
    assert (tmp_path / "high-clip.mp4").stat().st_size > 1000


@pytest.mark.slow
def test_the_viewer_gets_the_ghosts_shapes(env, policy):
    from surefoot.viz.live.viewer import _extra_geoms

    task = env.task.adapted_for_play()
    shown = Session(TaskEnv(task, 1), policy, seed=0).step()
    geoms = list(_extra_geoms(shown, Ghost(task.build().compile())))
    middle = np.mean([geom.pos for geom in geoms], axis=0)
    assert len(geoms) > 20
    assert middle[1] == pytest.approx(1.3 * task.body.standing_height, abs=0.05)
