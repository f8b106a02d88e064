"""Playground's and Brax's environments as an `Env`, with the real packages."""

import sys

import jax
import numpy as np
import pytest
from support import SMALL, assert_same_run, training

import surefoot
from surefoot.core.files import read_records
from surefoot.core.run_directory import RunDirectory
from surefoot.training.config import new_config
from surefoot.training.setup import make_evaluator, make_learner

SLIDER = "brax_envs:Slider"
pytestmark = pytest.mark.usefixtures("playground")


def rollout(env, actions):
    state, first = jax.jit(env.reset)(jax.random.key(0))
    return first, jax.jit(lambda: jax.lax.scan(env.step, state, np.float32(actions)))()[1]


@pytest.mark.slow
def test_steps_are_the_originals_own():
    from brax_envs import Slider

    env = surefoot.load(SLIDER, worlds=2, options={"task.domain_randomization": False})
    actions = np.random.default_rng(0).uniform(-1, 1, (5, 2, 1))
    first, ours = rollout(env, actions)

    original = Slider(config_overrides={"impl": "jax"})
    state, step = original.reset(jax.random.PRNGKey(0)), jax.jit(original.step)
    state = state.replace(data=state.data.replace(qpos=first["actor"][1, :1]))
    for moment, action in enumerate(np.float32(actions[:, 1])):
        state = step(state, action)
        wanted = state.obs["privileged_state"]
        np.testing.assert_allclose(ours.observation["critic"][moment, 1], wanted, atol=1e-6)
        np.testing.assert_allclose(ours.reward_terms["near"][moment, 1], state.reward, atol=1e-6)


def test_each_episode_starts_afresh_with_a_model_of_its_own():
    env = surefoot.load(SLIDER, worlds=4, config_overrides={"episode_length": 3})
    _, steps = rollout(env, np.full((6, 4, 1), 0.5))
    mass, effort = np.moveaxis(steps.final_observation["critic"][..., 2:], -1, 0)

    assert steps.truncated[:, 0].tolist() == [False, False, True] * 2
    np.testing.assert_allclose(effort[:, 0], [0.5, 1, 1.5] * 2)
    assert np.ptp(mass[:3], axis=0).max() == 0
    assert len(np.unique(mass)) == 8


@pytest.mark.slow
def test_a_repeated_action_earns_the_sum_and_episodes_count_the_originals_steps():
    once = surefoot.load(SLIDER)
    twice = surefoot.load(SLIDER, options={"task.action_repeat": 2})
    rewards = rollout(once, np.ones((4, 1, 1)))[1].reward.reshape(2, 2).sum(1)
    np.testing.assert_allclose(rollout(twice, np.ones((2, 1, 1)))[1].reward[:, 0], rewards, 1e-5)
    assert (twice.spec.episode_length, twice.control_dt) == (10, 0.1)


@pytest.mark.parametrize("physics", ["native", pytest.param("mjx", marks=pytest.mark.slow)])
def test_it_learns_and_resumes_bit_for_bit(physics, tmp_path):
    config = new_config(SLIDER, SMALL | {"steps": 20 * 512, "physics": physics})
    whole, broken = RunDirectory(tmp_path / "whole"), RunDirectory(tmp_path / "broken")
    assert training(whole, config).run()
    assert not training(broken, config, should_stop=lambda: True).run()
    assert training(broken, config).run()

    assert_same_run(broken.path, whole.path)
    returns = [line["eval/return"] for line in read_records(whole.metrics)[::19]]
    assert returns[1] > returns[0] + 3


@pytest.mark.slow
def test_an_arm_with_a_mocap_target_is_evaluated_on_128_worlds_for_600_steps(shared):
    options = {"evaluation.episodes": 128, "task.episode_length": 600, "learner.worlds": 128}
    config = new_config("brax_envs:Fr3Reach", options | {"physics": "mjx"})
    evaluator = make_evaluator(config)
    shapes = make_learner(config, evaluator.env).template().agent.policy
    result = evaluator(jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes))

    assert result.measures["episode_length"] == 600
    assert len(np.unique(result.returns)) == 128
    assert result.mean == pytest.approx(-600 * result.measures["distance"], rel=1e-3)


def test_a_nan_is_traced_to_the_reward():
    env = surefoot.load("brax_envs:NanReward")
    _, steps = rollout(env, np.zeros((1, 1, 1)))
    assert steps.diverged.all()
    assert env.spec.faults[steps.fault.item() - 1] == "NanReward's reward"


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("brax_envs:Broken", {}, r"Broken\.step.*missing"),
        ("brax_envs:Unfinished", {}, "must define action_size"),
        ("brax_envs:State", {}, "surefoot.Task.*MjxEnv"),
        ("playground:CartpoleBalence", {}, "Did you mean CartpoleBalance"),
        (SLIDER, {"rewards.sharpness": 1}, "Did you mean rewards.Sharpness"),
        ("playground:CartpoleBalance", {"vision": True}, "CartpoleBalancePixels"),
        ("Go1JoystickFlatTerrain", {"pert_config.enable": True}, "Use playground:Go1Joy"),
    ],
)
def test_what_cannot_work_is_refused_with_advice(name, overrides, message):
    with pytest.raises(surefoot.InputError, match=message):
        surefoot.load(name, config_overrides=overrides)


def test_without_playground_the_message_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "mujoco_playground", None)
    with pytest.raises(surefoot.InputError, match="pip install playground"):
        surefoot.load("playground:CartpoleBalance")
