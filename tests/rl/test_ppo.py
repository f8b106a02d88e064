"""PPO on probe environments."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from probes import Probe, aim

from surefoot.rl.algorithms.ppo import PPO, PPOConfig
from surefoot.rl.learner import as_rows
from surefoot.rl.networks import Normalizer
from surefoot.rl.on_policy import split_minibatches

CONFIG = PPOConfig(
    worlds=64,
    horizon=8,
    epochs=2,
    minibatches=2,
    discount=0.5,
    learning_rate=3e-3,
    anneal_steps=200 * 512,
    actor_layers=(16,),
    critic_layers=(16,),
)


def learn(probe, updates=200, update_scale=1.0, **settings):
    learner = PPO(dataclasses.replace(CONFIG, **settings), probe)
    state, history = learner.init(0), []
    for step in np.arange(updates, dtype=np.float32) * learner.steps_per_update:
        state, metrics = learner.update(state, step, np.float32(update_scale))
        history.append(metrics)
    return state.agent, {name: np.array([line[name] for line in history]) for name in metrics}


def values(agent, probe, signs, ages):
    return agent.value(probe.view(jnp.array(signs), jnp.array(ages)))


def test_a_failure_ends_the_return_and_a_time_out_does_not():
    def rule(sign, age, action):
        last = age == 1
        return {"reward": 1.0, "terminated": last & (sign < 0), "truncated": last & (sign > 0)}

    class Ageless(Probe):
        def view(self, sign, age):
            return super().view(sign, jnp.where(sign > 0, 0, age))

    probe = Ageless(rule)
    agent, _ = learn(probe)
    np.testing.assert_allclose(values(agent, probe, [-1, -1, 1], [0, 1, 0]), [1.5, 1, 2], atol=0.05)


def test_a_time_out_bootstraps_from_where_it_ended_and_not_from_the_next_start():
    # Worlds of sign 1 time out on the threshold of the state that pays in worlds of sign -1.
    def rule(sign, age, action):
        return {"reward": 4.0 * (age == 1), "terminated": age == 1, "truncated": sign > 0}

    class SharedEnd(Probe):
        def view(self, sign, age):
            return super().view(jnp.where(age == 1, 0, sign), age)

    probe = SharedEnd(rule)
    agent, _ = learn(probe)
    np.testing.assert_allclose(values(agent, probe, [1], [0]), [2], atol=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1, 1000])
def test_the_critic_uses_what_only_it_sees_at_any_scale_of_reward(scale):
    probe = Probe(lambda sign, *_: {"reward": scale * sign, "terminated": True}, blind=True)
    agent, _ = learn(probe)
    np.testing.assert_allclose(values(agent, probe, [-1, 1], [0, 0]) / scale, [-1, 1], atol=0.05)


def actions(agent, probe):
    return agent.policy(probe.view(jnp.array([-1, 1]), jnp.zeros(2)))[:, 0].tolist()


def test_the_actor_finds_the_best_action_with_steps_of_the_size_asked_for():
    probe = Probe(aim)
    agent, metrics = learn(probe, anneal_steps=0, updates=60, learning_rate=1e-4, target_kl=0.002)
    np.testing.assert_allclose(actions(agent, probe), [-0.5, 0.5], atol=0.05)
    assert metrics["ppo/learning_rate"].max() > 1e-3
    assert 0.002 / 5 < np.median(metrics["ppo/kl"][20:]) < 0.002 * 2

    _, careful = learn(probe, anneal_steps=0, updates=60, update_scale=0.25, target_kl=0.002)
    assert np.median(careful["ppo/kl"][20:]) < 0.002 / 8


def test_a_mirror_teaches_one_side_from_the_other():
    def one_sided(sign, age, action):
        return {"reward": (sign > 0) * aim(sign, age, action)["reward"], "terminated": True}

    probe = Probe(one_sided, mirror=-np.eye(1))
    left, right = actions(learn(probe)[0], probe)
    assert right == pytest.approx(0.5, abs=0.05)
    assert left == pytest.approx(-right, abs=1e-6)


class Forgetful(Probe):
    """The actor is shown the sign only at the first step."""

    def view(self, sign, age):
        critic = super().view(sign, age)["critic"]
        return super().view(sign * (age == 0), age) | {"critic": critic}


def recall(sign, age, action):
    return {"reward": (age == 2) * aim(sign, age, action)["reward"], "terminated": age == 2}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("memory", "mirror", "best"),
    [
        ({"history": 2}, None, 0),
        ({"history": 3}, -np.eye(1), 0.5),
        ({"gru_layers": (8,)}, -np.eye(1), 0.5),
        ({"gru_layers": (8, 4)}, None, 0.5),
    ],
)
def test_a_policy_acts_on_what_it_saw_as_long_ago_as_its_memory_reaches(memory, mirror, best):
    probe = Forgetful(recall, mirror=mirror)
    policy = learn(probe, **memory)[0].policy
    views = [probe.view(np.array([-1, 1]), np.full(2, age)) for age in range(3)]
    remembered = policy.blank_memory(views[0])
    for view in views:
        action, remembered = jax.jit(type(policy).act)(policy, view, remembered)
    np.testing.assert_allclose(action[:, 0], [-best, best], atol=0.1)


def test_learning_replays_a_gru_as_it_ran_across_rollouts_and_episode_ends():
    config = dataclasses.replace(CONFIG, gru_layers=(8, 4), horizon=7)
    learner = PPO(config, Forgetful(recall, mirror=-np.eye(1)))
    state = learner.init(0)
    policy, worlds = state.agent.policy, (state.env, state.observation)
    for _ in range(2):
        worlds, _, rollout, _ = learner._collect(policy, state.agent.log_std, worlds, state.key)
    assert rollout.actor_inputs[-1][:, 0].any(-1).tolist() == [1, 1, 0, 1, 1, 0, 1]
    hand = jax.tree.map(lambda rows: split_minibatches(as_rows(rows), 2)[1], rollout)
    replayed, _ = jax.jit(type(policy).outputs)(policy, hand.actor_inputs)
    np.testing.assert_allclose(replayed, hand.mean, atol=1e-7)
    assert np.ptp(hand.mean) > 1e-4


def test_steps_that_diverged_teach_nothing():
    def rule(sign, age, action):
        return {"reward": jnp.where(sign > 0, 1e6, 1), "terminated": True, "diverged": sign > 0}

    probe = Probe(rule)
    agent, metrics = learn(probe)
    np.testing.assert_allclose(values(agent, probe, [-1], [0]), [1], atol=0.05)
    assert agent.policy.normalizer.mean[0] == pytest.approx(-1)
    assert (metrics["train/diverged"] == 64 * 8 / 2).all()


def test_an_update_that_is_not_finite_is_skipped():
    probe = Probe(lambda *_: {"reward": jnp.nan})
    agent, metrics = learn(probe, updates=2)
    assert metrics["train/skipped"].all()
    jax.tree.map(np.testing.assert_array_equal, agent, PPO(CONFIG, probe).init(0).agent)


@given(st.integers(0, 2**32 - 1))
def test_a_normalizer_fed_in_parts_equals_numpy_on_the_whole(seed):
    rng = np.random.default_rng(seed)
    samples = np.float32(rng.normal(50, 3, (3, 40, 2)))
    weights = np.float32(rng.random((3, 40)) < np.array([[0], [0.5], [0.9]]))
    normalizer = Normalizer.create((2,))
    for part, weight in zip(samples, weights, strict=True):
        normalizer = jax.jit(Normalizer.update)(normalizer, part, weight)
    np.testing.assert_allclose(normalizer.mean, samples[weights > 0].mean(0), rtol=1e-5)
    np.testing.assert_allclose(normalizer.variance, samples[weights > 0].var(0), rtol=1e-3)


def test_smoothness_keeps_the_actions_from_following_a_flickering_reward():
    def rule(sign, age, action):
        return {"reward": -((action - jnp.where(age % 2, 0.5, -0.5)) ** 2)}

    class Flickering(Probe):
        def view(self, sign, age):
            return super().view(sign, age % 2)

    def swing(smoothness):
        probe = Flickering(rule)
        agent, _ = learn(probe, updates=100, smoothness=smoothness, anneal_steps=0)
        seen = probe.view(jnp.ones(2), jnp.arange(2))
        return np.ptp(agent.policy.advance(seen, agent.policy.blank_memory(seen))[1])

    assert swing(0.0) > 0.8
    assert swing(10.0) < 0.2


def test_smoothness_that_cannot_be_taken_is_warned_of():
    config = dataclasses.replace(CONFIG, smoothness=0.1)
    assert not list(config._warnings(1, 64))
    assert "(63) to divide among the minibatches (2)" in next(config._warnings(1, 63))
