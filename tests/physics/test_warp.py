"""The warp engine, on the CPU. Compiling its kernels takes minutes the first time."""

import dataclasses
import json

import jax
import mujoco
import numpy as np
import pytest
from support import SMALL, SMALL_FLAGS, Puck, command, last_checkpoint, training

import surefoot
from surefoot.base.layout import RunDirectory
from surefoot.physics.engine import OVERFLOWED
from surefoot.physics.warp import WarpEngine, buffer_sizes
from surefoot.runs.config import new_config

slow = pytest.mark.slow


@dataclasses.dataclass(frozen=True)
class Sledge(Puck):
    """A puck on four runners."""

    def build(self):
        spec = super().build()
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), pos=(0, 0, -0.2))
        spec.body("puck").add_joint(type=mujoco.mjtJoint.mjJNT_SLIDE, axis=(0, 0, 1))
        for place in range(4):
            spec.body("puck").add_geom(size=(0.05, 0, 0), pos=(0.1 * place, 0, -0.151), mass=0.01)
        return spec

    def reward(self, world, action):
        return {"near": -(world.qpos[0] ** 2)}

    def measure(self, world):
        return {}


@pytest.mark.parametrize("name", ["Go1Walk", "G1Walk", "Go1JoystickFlatTerrain"])
def test_the_buffers_hold_what_native_mujoco_finds_as_a_robot_stands(name):
    env = surefoot.load(name, worlds=8)
    model, data = env.task.model, mujoco.MjData(env.task.model)
    contacts, rows = buffer_sizes(model, 1)
    state, _ = jax.jit(env.reset)(jax.random.key(0))
    most = np.zeros(2, int)
    for qpos in state.episodes.world.qpos:
        data.qpos, data.qvel = qpos, 0
        for _ in range(20):
            mujoco.mj_step(model, data)
            most = np.maximum(most, (data.ncon, data.nefc))
    assert most[0] <= contacts <= 8 * most[0]
    assert most[1] <= rows


@slow
@pytest.mark.parametrize("name", ["Go1Walk", "Go1JoystickFlatTerrain", "Fr3Reach"])
def test_a_task_sees_and_earns_the_same_on_warp_as_on_native(name):
    ours, native = (surefoot.load(name, worlds=4, physics=each) for each in ("warp", "native"))
    state, _ = jax.jit(native.reset)(jax.random.key(0))
    steps = [jax.jit(lambda s, a, env=env: env.step(s, a, restart=False)) for env in (ours, native)]
    errors = []
    for action in np.float32(
        np.random.default_rng(0).normal(0, 0.1, (30, 4, len(ours.actions.names)))
    ):
        (_, got), (state, wanted) = (step(state, action) for step in steps)
        assert not got.diverged.any()
        seen = got.observation["critic"] - wanted.observation["critic"]
        errors.append((np.abs(seen).max(1), np.abs(got.reward - wanted.reward)))
    assert np.median(errors, axis=(0, 2)) == pytest.approx((0, 0), abs=0.03)


def test_rough_ground_is_left_to_the_other_engines():
    with pytest.raises(surefoot.InputError, match="height fields"):
        surefoot.load("Go1WalkRough", physics="warp")


@slow
def test_a_world_that_loses_contacts_is_flagged(capfd):
    model = Sledge().model
    for room, flag in ((0.5, OVERFLOWED), (1, 0)):
        engine = WarpEngine(model, (), contact_room=room)
        data = {name: np.stack([value] * 3) for name, value in engine.initial_data.items()}
        data["qpos"][1, 1] = 1  # in the air
        _, trouble = jax.jit(engine.step)(data, {}, np.zeros((3, 2, 1), np.float32))
        assert trouble[::2].tolist() == [flag, flag]
    assert capfd.readouterr() == ("", "")


@slow
def test_the_guard_mends_an_overflow_and_nothing_is_learned_from_it(tmp_path):
    flags = "--physics", "warp", "--contact-room", 0.4, "--steps", 1024, *SMALL_FLAGS
    result = command("train", "physics.test_warp:Sledge", "--out", tmp_path, *flags)
    assert result.returncode == 0, result.stderr
    run = surefoot.Run(tmp_path)
    assert [(each["kind"], each["remedy"]) for each in run.incidents] == [
        ("warp-buffer-overflow", "larger-buffers")
    ]
    assert [line["train/diverged"] for line in run.metrics] == [0, 0]
    assert json.loads((tmp_path / "config.json").read_text())["options"]["contact_room"] == 0.4


@slow
def test_the_go1_trains_on_warp_and_its_checkpoint_moves_through_all_engines(tmp_path):
    options = SMALL | {"learner.worlds": 8, "evaluation.episodes": 8, "task.episode_length": 40}
    directory, places = RunDirectory(tmp_path), []
    for updates, physics in ((3, "warp"), (4, "mjx"), (5, "native"), (6, "warp")):
        config = new_config("Go1Walk", options | {"physics": physics, "steps": 128 * updates})
        run = training(directory, config)
        if places:
            np.testing.assert_array_equal(run.now.state.env.episodes.world.qpos, places[-1])
        assert run.run()
        places.append(last_checkpoint(tmp_path)[0]["state/env/episodes/world/data/qpos"])

    lines = [json.loads(line) for line in directory.metrics.read_text().splitlines()]
    assert [line["step"] for line in lines] == [128 * count for count in range(1, 7)]
    assert not any(line["train/diverged"] or line["train/skipped"] for line in lines)
    assert np.median(places[-1][:, 2]) == pytest.approx(0.27, abs=0.08)


@slow
def test_playgrounds_environments_run_on_warp_too(playground):
    def rewards(physics):
        env = surefoot.load("brax_envs:Slider", worlds=3, physics=physics)
        state, _ = jax.jit(env.reset)(jax.random.key(0))
        return jax.lax.scan(env.step, state, np.full((25, 3, 1), 0.1, np.float32))[1].reward

    np.testing.assert_allclose(rewards("warp"), rewards("mjx"), atol=1e-4)
