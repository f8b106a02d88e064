"""Gymnasium's environments, as Surefoot trains on them."""

import json
import sys

import jax
import numpy as np
import onnxruntime
import pytest
from support import assert_same_run, training

import surefoot
from surefoot.core.options import override
from surefoot.core.run_directory import RunDirectory
from surefoot.deploy.export import to_model
from surefoot.training.config import new_config
from surefoot.training.setup import make_env, make_learner, open_policy

COUNTER = "gym:gym_envs:Counter-v0"


def play(env, actions, **options):
    def episode(key):
        state, first = env.reset(key)
        steps = jax.lax.scan(lambda s, a: env.step(s, a, **options), state, np.float32(actions))
        return first, steps[1]

    return jax.device_get(jax.jit(episode)(jax.random.key(0)))


@pytest.mark.parametrize("name", ["Counter", "Wrapped", "NextStep", "SameStep", "Disabled"])
def test_no_auto_reset_mode_loses_a_last_observation_or_adds_a_step(name):
    env = surefoot.load(f"gym:gym_envs:{name}-v0", worlds=2)
    first, steps = play(
        env, np.tile([[1], [0.5]], (5, 1, 1)) * [[[1]], [[1]], [[1]], [[-1]], [[1]]]
    )

    assert steps.truncated.T.tolist() == [[0, 0, 1, 0, 0]] * 2
    assert steps.terminated.T.tolist() == [[0, 0, 0, 1, 0], [0] * 5]  # only -3 is below -2
    assert (steps.reward == 1).all()
    assert steps.final_observation["actor"][:, 0, 0].tolist() == [1, 2, 3, 1, 1]
    assert steps.observation["actor"][:, 0, 0].tolist() == [1, 2, 0, 0, 1]
    gained = steps.final_observation["actor"][2] - first["actor"]
    np.testing.assert_allclose(gained, [[3, 0, 0, 3], [3, 0, 0, 0]], atol=1e-6)
    assert first["actor"][0, 3] != first["actor"][1, 3]


def test_a_world_that_ended_is_not_stepped_again_and_a_nan_is_named():
    env = surefoot.load(COUNTER, worlds=2, options={"task.kwargs": '{"nan_at": 2}'})
    _, steps = play(env, np.tile([[-1], [1]], (3, 1, 1)), restart=False)
    assert steps.reward.T.tolist() == [[1, 0, 0], [1, 0, 0]]
    assert steps.diverged[:, 1].tolist() == [False, True, False]
    assert env.spec.faults[steps.fault[1, 1] - 1] == "gym_envs:Counter-v0's reward"


def test_without_gymnasium_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    monkeypatch.delitem(sys.modules, "surefoot.envs.adapters.gymnasium.worlds", raising=False)
    with pytest.raises(surefoot.InputError, match="pip install gymnasium"):
        surefoot.load("gym:Pendulum-v1")


def config_for(**options):
    small = {"worlds": 125, "warmup_steps": 0, "updates_per_step": 0.02, "batch_size": 16}
    small |= {"actor_layers": "8", "critic_layers": "8", "buffer_size": 1000}
    options |= {f"learner.{name}": value for name, value in small.items()}
    return new_config(COUNTER, options | {"algo": "sac", "steps": 1000, "evaluation.episodes": 2})


def resumed(directory, config, told):
    """Stops half way, and goes on with environments that have been used for something else."""
    run = training(directory, override(config, {"steps": 500}))
    run.run()
    run._learner.env.host.reset(np.arange(config.learner.worlds))
    return training(directory, config, on_incident=told.append)


@pytest.mark.slow
def test_a_seeded_environment_resumes_exactly_and_exports_its_scale(tmp_path):
    config, told = config_for(), []
    whole, halves = RunDirectory(tmp_path / "whole"), RunDirectory(tmp_path / "halves")
    config = override(config, {"evaluation.every": 500})
    training(whole, config).run()
    resumed(halves, config, told).run()
    assert_same_run(halves.path, whole.path)
    assert not told

    env, policy, _ = open_policy(whole, config)
    session = onnxruntime.InferenceSession(to_model(env, policy, {}).SerializeToString())
    about = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert (about["action_offset"], about["action_scale"]) == ([-1], [2])
    assert [(term["name"], term["stop"]) for term in about["observation"]] == [
        ("observation.age", 1),
        ("observation.side", 3),
        ("observation.total", 4),
    ]


def test_one_that_ignores_its_seed_says_that_it_does_not():
    config = config_for(**{"task.kwargs": '{"unseeded": true}'})
    learner = make_learner(config, make_env(config, config.learner.worlds))
    state, why = learner.resume(learner.init(0))
    assert "cannot be restored exactly" in why
    assert state.replay.steps.ended[-1].all()


def test_a_policy_with_memory_goes_on_after_an_inexact_resume():
    options = {"task.kwargs": '{"unseeded": true}', "learner.history": 2, "learner.horizon": 2}
    config = new_config(COUNTER, options)
    learner, number = make_learner(config, make_env(config, config.learner.worlds)), np.float32(1)
    learner.prepare(init=True)
    state, why = learner.resume(learner.update(learner.init(0), number, number)[0])
    assert "cannot be restored exactly" in why
    assert not state.observation["memory"].any()
    assert not learner.update(state, number, number)[1]["train/skipped"]
