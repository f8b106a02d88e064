"""Code that was written for MJX, with MuJoCo's C engine behind it."""

import io
import json
import tarfile
from hashlib import sha256

import jax
import numpy as np
import pytest

import surefoot
from surefoot.core.messages import FALLBACKS_VARIABLE
from surefoot.core.run_directory import RunDirectory
from surefoot.envs.adapters.brax.native import without_simple_bodies
from surefoot.training.config import new_config
from surefoot.training.setup import engine_for
from surefoot.training.stored_config import open_config, save_config
from surefoot.worker.runtime import with_fallbacks

pytestmark = pytest.mark.usefixtures("playground")


def rollout(name, physics, steps=5):
    env = surefoot.load(name, worlds=4, physics=physics)
    actions = np.random.default_rng(0).uniform(-0.3, 0.3, (steps, 4, env.spec.action_size))

    def play():
        state, _ = env.reset(jax.random.key(0))
        step = lambda state, action: env.step(state, action, restart=False)  # noqa: E731
        return jax.lax.scan(step, state, np.float32(actions))[1]

    return env, jax.jit(play)()


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("brax_envs:Pushed", {"xpos", "qacc", "cinert"}),
        pytest.param("brax_envs:StrongFr3Reach", {"site_xpos"}, marks=pytest.mark.slow),
    ],
)
def test_it_agrees_with_mjx_and_moves_only_the_fields_that_are_read(name, fields, request):
    if "Fr3" in name:
        request.getfixturevalue("shared")
    (env, ours), (_, theirs) = rollout(name, "native"), rollout(name, "mjx")

    assert set(env._world.native.engine.derived_fields) == fields
    assert np.ptp(theirs.reward) > 0.05
    np.testing.assert_allclose(ours.reward, theirs.reward, atol=2e-3)
    np.testing.assert_allclose(ours.observation["critic"], theirs.observation["critic"], atol=2e-2)


@pytest.mark.slow
def test_a_simple_bodys_centre_of_mass_can_be_moved():
    """MJX needs the other compilation too, or it leaves the body's turning out."""
    _, ours = rollout("brax_envs:Tumbler", "native")
    with without_simple_bodies():
        _, theirs = rollout("brax_envs:Tumbler", "mjx")

    assert np.ptp(theirs.reward) > 0.05
    np.testing.assert_allclose(ours.observation["critic"], theirs.observation["critic"], atol=2e-3)


def test_a_world_that_blows_up_is_reported_and_not_quietly_reset():
    assert rollout("brax_envs:Explosive", "native", steps=1)[1].diverged.all()


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("ReadsTheMassMatrix", "it reads data._impl.qLD"),
        ("KeepsItsOwnStep", "it does not step through mjx.step"),
    ],
)
def test_what_native_cannot_give_is_refused_by_name_and_auto_takes_mjx(name, reason):
    with pytest.raises(surefoot.InputError, match=f"{reason}.*Use --physics mjx"):
        surefoot.load(f"brax_envs:{name}", physics="native")
    notes = []
    assert engine_for(new_config(f"brax_envs:{name}", {}), notes.append) == "mjx"
    assert reason in notes[0]


def test_auto_is_native_on_a_cpu_and_mjx_is_left_as_it_was(playground):
    from mujoco import mjx

    before = mjx.step, mjx.forward, playground._src.mjx_env.step
    assert engine_for(new_config("brax_envs:NanReward", {})) == "native"
    assert (mjx.step, mjx.forward, playground._src.mjx_env.step) == before


@pytest.mark.parametrize(("version", "engine"), [(1, "mjx"), (2, "native")])
def test_a_stored_run_keeps_the_engine_that_auto_stood_for(version, engine, tmp_path):
    directory, name = RunDirectory(tmp_path), "playground:CartpoleBalance"
    save_config(directory, name, new_config(name, {}))
    stored = json.loads(directory.config.read_text())
    directory.config.write_text(json.dumps(stored | {"format_version": version}))
    assert engine_for(open_config(directory, None)[1]) == engine


@pytest.mark.slow
def test_a_loaded_environment_can_still_be_differentiated():
    env = surefoot.load("brax_envs:Slider", options={"task.domain_randomization": False})

    def speed(push):
        state, _ = env.reset(jax.random.key(0))
        return env.step(state, push.reshape(1, 1), restart=False)[1].observation["actor"][0, 1]

    assert jax.jit(jax.grad(speed))(np.float32(0)) > 0.5


def test_the_guard_is_offered_native_only_where_it_works(monkeypatch):
    def offered(name):
        return with_fallbacks(new_config(f"brax_envs:{name}", {"physics": "mjx"}))

    assert "native-physics" in offered("Slider")[1]
    assert "native-physics" not in offered("ReadsTheMassMatrix")[1]
    monkeypatch.setenv(FALLBACKS_VARIABLE, "native-physics")
    assert offered("Slider")[0].physics == "native"


def test_a_robot_is_fetched_by_the_menagerie_package_when_it_is_first_needed(tmp_path, monkeypatch):
    """The package's own download, from a folder in place of its server."""
    import dataclasses

    import mujoco_menagerie
    from mujoco_playground._src import mjx_env

    from surefoot.envs.adapters.brax.playground import import_playground

    robot = mujoco_menagerie.get("robotis_op3")
    with tarfile.open(archive := tmp_path / robot.asset, "w:xz") as tar:
        tar.addfile(tarfile.TarInfo("robotis_op3/op3.xml"), io.BytesIO())
    packed = archive.read_bytes()
    small = dataclasses.replace(robot, sha256=sha256(packed).hexdigest(), download_size=len(packed))
    monkeypatch.setitem(mujoco_menagerie.bundled().robots, "robotis_op3", small)
    monkeypatch.delenv("MENAGERIE_ROOT")
    monkeypatch.setenv("MENAGERIE_BASE_URL", tmp_path.as_uri())
    monkeypatch.setenv("MENAGERIE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(mjx_env, "MENAGERIE_PATH", tmp_path / "no clone")

    import_playground()
    assert not (tmp_path / "cache").exists()
    assert (mjx_env.MENAGERIE_PATH / "robotis_op3" / "op3.xml").exists()
    with pytest.raises(surefoot.InputError, match=r"lacks files from MuJoCo Menagerie.*not found"):
        surefoot.load("playground:SpotGetup")
