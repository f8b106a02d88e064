"""Terrain as a part that any task can use, here under a ball that is carried about."""

import dataclasses

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

import surefoot
from surefoot import mdp
from surefoot.envs.task_env import TaskEnv


@dataclasses.dataclass(frozen=True, kw_only=True)
class Beam(mdp.TerrainKind):
    length: float = 3.0

    def blocks(self, height, rng):
        yield mdp.Block((0.2, 0, height), (self.length, 0.5), angles=(0, 0, 0.6))


@dataclasses.dataclass(frozen=True, kw_only=True)
class WithBeams(mdp.Terrain):
    beam: Beam = dataclasses.field(default_factory=Beam)


def scene(terrain):
    spec = mujoco.MjSpec()
    terrain.add_to(spec, mdp.add_stage(spec))
    return spec


@pytest.mark.parametrize("kind", ["stairs_up", "stairs_down", "slopes", "boxes", "noise", "beam"])
def test_the_height_is_where_mujocos_rays_land(kind):
    terrain = WithBeams(kinds=("flat", kind), levels=3)
    data = mujoco.MjData(model := scene(terrain).compile())
    mujoco.mj_kinematics(model, data)
    points = np.random.default_rng(0).uniform((-8, -12), (8, 12), (3000, 2))
    down = np.array([0, 0, -1.0])
    rays = np.array(
        [9 - mujoco.mj_ray(model, data, [*p, 9], down, None, 1, -1, None) for p in points]
    )
    is_off = np.abs(terrain.height(points) - rays) > 1e-4
    assert (rays > 0.01).sum() > 20
    # An edge that is not on the grid is right to the nearest cell.
    assert is_off.mean() <= (0.01 if kind in ("noise", "beam") else 0)


def test_stairs_rise_evenly_to_the_hardest_level():
    terrain = mdp.Terrain(
        kinds=("stairs_up",), levels=2, stairs_up=mdp.StairsUp(height=0.2, tread=(0.3, 0.3))
    )
    xs = -2.75 + 0.3 * np.arange(7)
    for y, rise in (-3.5, 0.1), (3.5, 0.2):
        assert_allclose(terrain.height(np.c_[xs, np.full(7, y)]), rise * np.arange(7), atol=1e-6)


def test_courses_lead_up_or_down_their_own_levels_stairs_in_the_given_shares():
    terrain = mdp.Terrain(kinds=("stairs_up", "stairs_down"))
    levels = {"stairs_up": 4.0, "stairs_down": 1.0}
    courses = jax.vmap(lambda key: terrain.draw_course(key, levels))(
        jax.random.split(jax.random.key(0), 600)
    )
    climb = terrain.height(courses["goal"]) - terrain.height(courses["start"])
    assert_allclose(climb, np.where(courses["kind"] == 0, 6 * 0.1, -6 * 0.04), atol=1e-5)
    assert np.mean(courses["kind"] == 0) == pytest.approx(4 / 6, abs=0.06)


@dataclasses.dataclass(frozen=True)
class Ball(surefoot.Task):
    """An action above 0 carries it to the goal. Otherwise it drops where it is."""

    episode_length: int = 2
    terrain: mdp.Terrain = dataclasses.field(
        default_factory=lambda: mdp.Terrain(kinds=("stairs_down",), levels=3, first_level=1)
    )

    def build(self):
        spec = scene(self.terrain)
        spec.option.timestep = 0.005
        ball = spec.worldbody.add_body()
        ball.add_geom(size=(0.1, 0, 0), contype=0)
        for axis, direction in zip("xyz", np.eye(3), strict=True):
            ball.add_joint(name=axis, type=mujoco.mjtJoint.mjJNT_SLIDE, axis=direction)
        spec.add_actuator(name="x", target="x", trntype=mujoco.mjtTrn.mjTRN_JOINT, gear=np.zeros(6))
        return spec

    def declare_curricula(self):
        return {"terrain": self.terrain.curriculum()}

    def reset(self, world, key):
        world = self.terrain.begin_course(world, key)
        start = world.memory["course"]["start"]
        return world.replace(qpos=jnp.append(start, self.terrain.height(start) + 0.12))

    def act(self, world, action, key):
        there = jnp.append(world.memory["course"]["goal"], 2)
        return world.replace(qpos=jnp.where(action > 0, there, world.qpos))

    def update(self, world, key):
        return self.terrain.follow_course(world, world.qpos)

    def observe(self, world, key):
        return {"actor": {"level": world.memory["course"]["level"], "z": world.qpos[2]}}

    def reward(self, world, action):
        return {"nothing": 0.0}


@pytest.mark.parametrize("with_spares", [False, True])
def test_each_world_moves_through_the_levels_by_itself(with_spares, monkeypatch):
    env = TaskEnv(Ball(), 4)
    if with_spares:  # as on a GPU
        monkeypatch.setattr(env.engine, "name", "warp")
    action = jnp.array([[1.0], [-1], [1], [-1]])

    @jax.jit
    def advance(state):
        state, step = env._begin_rollout(state, 8)
        return step(state, action)

    state, _ = jax.jit(lambda key: env.reset(key, stagger=True))(jax.random.key(0))
    assert state.episodes.world.memory["course"]["level"].tolist() == [1] * 4
    for _ in range(12):
        state, transition = advance(state)
    assert transition.curriculum["terrain"]["stairs_down"].tolist() == [3, 0, 3, 0]
    assert state.episodes.world.memory["course"]["level"][1::2].tolist() == [0, 0]


def test_evaluations_are_on_every_level():
    _, observation = jax.jit(TaskEnv(Ball(), 32).reset)(jax.random.key(0))
    assert set(observation["actor"][:, 0].tolist()) == {0, 1, 2}


@pytest.mark.parametrize("physics", ["native", pytest.param("warp", marks=pytest.mark.slow)])
def test_a_ball_comes_to_rest_on_the_top_step(physics):
    env = TaskEnv(Ball(episode_length=50), 4, physics)
    state, _ = env.reset(jax.random.key(0))
    step = jax.jit(lambda state: env.step(state, jnp.full((4, 1), -1.0)))
    for _ in range(25):
        state, transition = step(state)
    level, z = transition.observation["actor"].T
    assert not transition.diverged.any()
    assert_allclose(z, 6 * 0.2 * (level + 1) / 3 + 0.1, atol=2e-3)


def test_mjx_says_why_it_cannot_run_a_terrain():
    with pytest.raises(surefoot.InputError, match=r"mjx engine .* every block .* --physics native"):
        TaskEnv(Ball(), 1, "mjx")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: mdp.Terrain(kinds=("stairs",)), "kind of terrain 'stairs'.*stairs_up"),
        (lambda: mdp.Terrain(levels=3, first_level=3), "first_level must be from 0 to 2"),
        (lambda: mdp.Terrain().one_tile("stairs_up", 12), "stairs_up.height must be from 0 to 1"),
        (lambda: mdp.Terrain().one_tile("all"), "Name one kind"),
        (lambda: mdp.StairsUp(tread=(0.3, 0.2)), "tread must be a low and a high value"),
        (lambda: scene(WithBeams(kinds=("beam",), beam=Beam(length=9))), "within 2.6 m"),
        (lambda: mdp.Ground(roughness=0.1, terrain=mdp.Terrain(kinds=("all",))), "either bumps or"),
        (lambda: mdp.HeightScan(spacing=0.01), "points, and the limit is 2,000"),
    ],
)
def test_a_terrain_that_cannot_be_built_is_refused(make, message):
    with pytest.raises(surefoot.InputError, match=message):
        make()
