"""The warp engine, on the CPU. Compiling its kernels takes minutes the first time."""

import dataclasses
import json

import jax
import mujoco
import numpy as np
import pytest
from support import NEED_FILES, SMALL, SMALL_FLAGS, Puck, command, last_checkpoint, training

import surefoot
from surefoot.core.run_directory import RunDirectory
from surefoot.sim.engines import make_engine
from surefoot.sim.engines.engine import BLEW_UP, EngineOptions
from surefoot.sim.engines.warp import buffer_sizes
from surefoot.tasks.built_in import BUILT_IN
from surefoot.training.config import new_config
from surefoot.training.setup import refusal_of
from surefoot.worker.runtime import with_fallbacks

slow = pytest.mark.slow

# The ball is half sunk in the floor, which would throw it out if contacts were on.
APART = """
<mujoco>
  <option><flag contact="disable"/></option>
  <worldbody>
    <geom name="floor" type="plane" size="1 1 1"/>
    <geom name="post" pos="1 0 0" size="0.1"/>
    <body><joint type="slide" axis="0 0 1"/><geom name="ball" size="0.1"/></body>
  </worldbody>
  <sensor><distance geom1="ball" geom2="post" cutoff="5"/></sensor>
</mujoco>
"""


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
    contacts, rows = buffer_sizes(model)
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
    assert np.median(errors, axis=(0, 2)) == pytest.approx((0, 0), abs=0.02)


@pytest.mark.parametrize("name", sorted(BUILT_IN.keys() - {*NEED_FILES, "Go1WalkRough"}))
def test_warp_takes_the_built_in_tasks(name):
    assert refusal_of("warp", new_config(name, {})) is None


def test_rough_ground_is_left_to_the_other_engines():
    with pytest.raises(surefoot.InputError, match="height fields"):
        surefoot.load("Go1WalkRough", physics="warp")


@slow
def test_a_world_that_loses_contacts_is_flagged(capfd):
    model = Sledge().model
    # Two worlds of three rest on 4 of the 5 contacts that each has room for, at a room of 1.
    for room, flag in ((0.5, BLEW_UP + 1), (0.2, BLEW_UP + 2), (1, 0)):
        engine = make_engine("warp", model, (), EngineOptions(contact_room=room))
        data = {name: np.stack([value] * 3) for name, value in engine.initial_data.items()}
        data["qpos"][1, 1] = 1  # in the air
        _, trouble = jax.jit(engine.step)(data, {}, np.zeros((3, 2, 1), np.float32))
        assert trouble[::2].tolist() == [flag, flag]
    assert "overflow" not in "".join(capfd.readouterr())


@slow
def test_the_guard_mends_an_overflow_and_nothing_is_learned_from_it(tmp_path):
    flags = "--physics", "warp", "--contact-room", 0.001, "--steps", 1024, *SMALL_FLAGS
    result = command("train", "sim.engines.test_warp:Sledge", "--out", tmp_path, *flags)
    assert result.returncode == 0, result.stderr
    run = surefoot.Run(tmp_path)
    incidents = [(each["kind"], each["remedy"]) for each in run.incidents]
    # With no room for the pairs that may touch, Warp cannot yet count their constraints.
    assert incidents in [[("warp-buffer-overflow", "larger-buffers")] * n for n in (1, 2)]
    assert [line["train/diverged"] for line in run.metrics] == [0, 0]
    assert json.loads((tmp_path / "config.json").read_text())["options"]["contact_room"] == 0.001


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
def test_distances_are_measured_with_contacts_disabled():
    spec = mujoco.MjSpec.from_string(APART)
    readings = []
    for name in ("native", "warp"):
        engine = make_engine(name, spec.compile(), ("sensordata",))
        data = {field: value[None] for field, value in engine.initial_data.items()}
        data, trouble = jax.jit(engine.step)(data, {}, np.zeros((1, 2, 0), np.float32))
        readings.append(np.float32([*data["sensordata"][0], *data["qvel"][0], trouble[0]]))
    assert readings[1] == pytest.approx(readings[0], abs=1e-4)
    assert readings[1][0] == pytest.approx(0.8, abs=1e-3)


@pytest.mark.parametrize("change", ["pair", "constraint"])
def test_distances_that_warp_cannot_measure_are_refused(change):
    spec = mujoco.MjSpec.from_string(APART)
    if change == "pair":
        spec.add_pair(geomname1="ball", geomname2="floor")
    else:
        spec.option.disableflags = mujoco.mjtDisableBit.mjDSBL_CONSTRAINT
    make_engine("warp", spec.compile(), ())
    with pytest.raises(surefoot.InputError, match="distance"):
        make_engine("warp", spec.compile(), ("sensordata",))


@pytest.mark.parametrize(
    ("worlds", "options", "contacts", "rows"),
    [
        (2048, {}, 50_000, 50),
        (8192, {}, 200_000, 50),
        (512, {"contact_room": 2}, 25_000, 100),
        (8192, {"task.config_overrides": '{"naconmax": 999}'}, 999, 50),
    ],
)
def test_playgrounds_room_for_contacts_follows_the_worlds(
    worlds, options, contacts, rows, playground
):
    env = surefoot.load("playground:HopperHop", worlds=worlds, physics="warp", options=options)
    assert env._world._buffers["data/_impl/contact__dist"].shape == (contacts,)
    assert env.buffer_sizes["njmax"] == rows


def test_more_room_is_not_offered_to_an_environment_that_cannot_take_it(playground):
    def offered(task):
        return with_fallbacks(new_config(task, {"physics": "warp"}))[1]

    assert "larger-buffers" in offered("playground:HopperHop")
    assert "larger-buffers" not in offered("brax_envs:Slider")


@slow
def test_playgrounds_environments_run_on_warp_too(playground):
    def rewards(physics):
        env = surefoot.load("brax_envs:Slider", worlds=3, physics=physics)
        state, _ = jax.jit(env.reset)(jax.random.key(0))
        return jax.lax.scan(env.step, state, np.full((25, 3, 1), 0.1, np.float32))[1].reward

    np.testing.assert_allclose(rewards("warp"), rewards("mjx"), atol=1e-4)
