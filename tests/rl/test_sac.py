"""SAC and TQC on probe environments, and the replay that they share."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st
from probes import Probe, aim

from surefoot.envs.env import EnvSpec
from surefoot.rl.algorithms.ppo import PPO, PPOConfig
from surefoot.rl.algorithms.sac import SAC, SACConfig
from surefoot.rl.algorithms.tqc import TQC, TQCConfig
from surefoot.rl.networks import MLP, Normalizer
from surefoot.rl.policies import SquashedPolicy
from surefoot.rl.replay import Replay, Steps

SMALL = {
    "worlds": Probe.worlds,
    "updates_per_step": 0.25,
    "warmup_steps": 128,
    "buffer_size": 4096,
    "batch_size": 64,
    "discount": 0.5,
    "learning_rate": 3e-3,
    "tau": 0.1,
    "initial_temperature": 0.03,
    "actor_layers": (32,),
    "critic_layers": (32,),
}
LEARNERS = {
    "sac": lambda probe, **changes: SAC(SACConfig(**SMALL | changes), probe),
    "tqc": lambda probe, **changes: TQC(
        TQCConfig(**SMALL | {"quantiles": 5, "dropped_quantiles": 0} | changes), probe
    ),
}
both = pytest.mark.parametrize("algo", LEARNERS)


def learn(algo, probe, updates=30, update_scale=1.0, **changes):
    learner = LEARNERS[algo](probe, **changes)
    state = learner.init(0)
    for _ in range(updates):
        state, metrics = learner.update(state, np.float32(0), np.float32(update_scale))
    return state.agent, metrics


@jax.jit
def returns(agent, seen):
    """What the critics expect of the policy, as (states, quantiles)."""
    inputs = agent.critic_normalizer(seen["critic"]), agent.policy(seen)
    outputs = LEARNERS["sac"](Probe(aim)).predict(agent.critics, *inputs)
    return agent.reward_scale * outputs.mean(1)


@pytest.mark.slow
@both
@pytest.mark.parametrize("scale", [1, 1000])
def test_values_and_actions_are_right_across_failures_time_outs_and_blow_ups(algo, scale):
    """Negative worlds fail at their second step. Positive ones look alike, and time out there."""

    def rule(sign, age, action):
        blown = jnp.arange(Probe.worlds) < 8
        return {
            "reward": scale * jnp.where(blown, 1e3, 1 - 0.5 * (action - 0.5 * sign) ** 2),
            "terminated": (age == 1) & (sign < 0),
            "truncated": (age == 1) & (sign > 0),
            "diverged": blown,
        }

    class Ageless(Probe):
        def view(self, sign, age):
            return super().view(sign, jnp.where(sign > 0, 0, age))

    probe = Ageless(rule)
    agent, metrics = learn(algo, probe, updates=60)
    seen = probe.view(np.array([-1, -1, 1]), np.array([0, 1, 0]))
    np.testing.assert_allclose(returns(agent, seen).mean(1) / scale, [1.5, 1, 2], atol=0.1)
    np.testing.assert_allclose(agent.policy(seen)[:, 0], [-0.5, -0.5, 0.5], atol=0.12)
    assert metrics["sac/entropy"] == pytest.approx(-1, abs=0.25)
    assert metrics["train/diverged"] == 8 * 3


def test_the_critics_use_what_only_they_see():
    probe = Probe(lambda sign, *_: {"reward": sign, "terminated": True}, blind=True)
    agent, _ = learn("sac", probe)
    seen = probe.view(np.array([-1, 1]), np.zeros(2))
    np.testing.assert_allclose(returns(agent, seen)[:, 0], [-1, 1], atol=0.05)


def test_gradient_steps_follow_the_ratio_after_the_warm_up_and_pace_scales_them():
    probe = Probe(lambda *_: {"reward": 1.0})
    agent, metrics = learn("sac", probe, updates=10, update_scale=0.0, updates_per_step=0.01)
    assert metrics["sac/gradient_steps"] == int((10 * 192 - 128) * 0.01)
    assert metrics["train/reward"] == 1
    start = LEARNERS["sac"](probe).init(0).agent
    jax.tree.map(np.testing.assert_array_equal, agent.critics, start.critics)


def test_the_action_penalty_is_traded_against_the_reward():
    probe = Probe(aim)
    agent, _ = learn("sac", probe, 60, normalize=False, action_penalty=1, usual_action=0.5)
    seen = probe.view(np.array([-1, 1]), np.zeros(2))
    np.testing.assert_allclose(agent.policy(seen)[:, 0], [-0.25, 0.25], atol=0.07)


def test_the_warm_up_stays_within_the_usual_action():
    probe = Probe(lambda sign, age, action: {"reward": jnp.abs(action)})
    _, metrics = learn("sac", probe, updates=1, warmup_steps=1000, usual_action=0.2)
    assert metrics["train/reward"] == pytest.approx(0.1, abs=0.015)


def test_the_learning_rate_falls_to_a_tenth():
    learner = LEARNERS["sac"](Probe(aim), anneal_steps=1000)

    def weights(step, scale):
        return learner.update(learner.init(0), np.float32(step), np.float32(scale))[0].agent.critics

    for step, scale in (500, 0.55), (5000, 0.1):
        same = functools.partial(np.testing.assert_allclose, atol=1e-5)
        jax.tree.map(same, weights(step, 1), weights(0, scale))


def test_bouts_in_one_program_learn_what_they_do_one_by_one(monkeypatch):
    probe = Probe(lambda sign, age, action: {"reward": sign * action, "terminated": age == 1})
    apart = learn("sac", probe, updates=2)
    monkeypatch.setattr("surefoot.rl.algorithms.sac._MOST_CALLS", 0)
    together = learn("sac", probe, updates=2)
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-4), together, apart)


def test_an_update_that_is_not_finite_is_skipped():
    probe = Probe(lambda *_: {"reward": 1.0})
    agent, metrics = learn("sac", probe, updates=2, learning_rate=1e38)
    assert metrics["train/skipped"]
    jax.tree.map(np.testing.assert_array_equal, agent, LEARNERS["sac"](probe).init(0).agent)


@functools.cache
def tqc_parts():
    learner = LEARNERS["tqc"](Probe(None))
    return jax.jit(learner._futures), jax.jit(learner._loss_slope)


@given(st.integers(0, 2**32 - 1), st.integers(0, 4))
def test_tqc_descends_the_quantile_huber_loss_on_the_lowest_targets(seed, dropped):
    rng, (futures, slope) = np.random.default_rng(seed), tqc_parts()
    predictions, later = np.float32(rng.normal(0, 2, (2, 3, 2, 5)))
    later = later.round()  # so that there are ties
    ours = slope(predictions, *futures(later, {"dropped_quantiles": np.float32(dropped)}))
    lowest = np.sort(later.reshape(3, -1))[:, : 2 * (5 - dropped)]
    np.testing.assert_allclose(ours, textbook_slope(predictions, lowest), atol=1e-5)


@jax.jit
@jax.grad
def textbook_slope(predictions, targets):
    errors = targets[:, None, None] - predictions[..., None]
    weights = jnp.abs((np.arange(5)[:, None] + 0.5) / 5 - (errors < 0))
    return (weights * optax.huber_loss(errors)).mean(-1).sum()


def test_the_policys_density_integrates_to_one():
    network = MLP((np.zeros((1, 2)),), (np.array([0.7, -0.3]),), "relu")
    noise = np.linspace(-6, 6, 2001)[:, None]
    policy = SquashedPolicy(Normalizer.create((1,)), network)
    action, log_density, _ = jax.jit(SquashedPolicy.sample)(policy, (0 * noise,), noise)
    assert np.trapezoid(np.exp(log_density), action[:, 0]) == pytest.approx(1, abs=1e-3)


@given(st.integers(0, 2**32 - 1), st.integers(1, 20))
def test_a_sample_is_the_n_step_return_of_a_step_that_is_still_kept(seed, moments):
    rng, shape = np.random.default_rng(seed), (moments, 2)
    name = np.arange(2 * moments, dtype=np.float32).reshape(*shape, 1)
    terminated, timed_out, blown = rng.random((3, *shape)) < 0.15
    reward, ended = np.float32(rng.normal(size=shape)), terminated | timed_out | blown
    views = {"actor": name, "critic": name}
    steps = Steps(views, name, reward, views, terminated, ended, ~blown)
    replay = Replay.empty(EnvSpec({"actor": 1, "critic": 1}, 1, 1), 7, 2)
    for moment in range(moments):
        replay = jax.jit(Replay.add)(replay, jax.tree.map(lambda a, t=moment: a[t : t + 1], steps))
    batch = jax.device_get(SAMPLE(replay, jax.random.key(seed), 300, 3, 0.9))

    assert set(batch.action[:, 0]) == set(name[-7:].ravel())
    for row in np.unique(batch.action[:, 0], return_index=True)[1]:
        first, world = divmod(int(batch.action[row, 0]), 2)
        last = first
        while last < min(first + 2, moments - 1) and not (
            ended[last, world] or blown[last + 1, world]
        ):
            last += 1
        rewards = reward[first : last + 1, world]
        assert batch.reward[row] == pytest.approx(
            rewards @ 0.9 ** np.arange(len(rewards)), abs=1e-5
        )
        assert batch.outcome["critic"][row] == name[last, world]
        expected = 0 if terminated[last, world] else 0.9 ** len(rewards)
        assert batch.discount[row] == pytest.approx(expected)
        assert batch.weight[row] == (not blown[first, world])


SAMPLE = jax.jit(Replay.sample, static_argnums=(2, 3, 5))


@given(st.integers(0, 2**32 - 1), st.integers(2, 20))
def test_frames_are_kept_once_as_bytes_and_samples_have_the_stacks_that_were_seen(seed, moments):
    rng, shape = np.random.default_rng(seed), (moments, 2)
    name = np.arange(2 * moments, dtype=np.float32).reshape(*shape, 1)
    terminated, timed_out = rng.random((2, *shape)) < 0.15
    ended, frames = terminated | timed_out, np.uint8(name[..., None, None])
    stacks = np.tile(frames, 3)
    for t in range(1, moments):
        going = ~ended[t - 1]
        stacks[t, going, ..., 1:] = stacks[t - 1, going, ..., :-1]
    views = {"actor": name, "critic": name}
    steps = Steps(views, name, name[..., 0], views, terminated, ended, np.ones(shape, bool), frames)
    spec = EnvSpec({"actor": 1, "critic": 1}, 1, 1, image=(1, 1, 3), image_history=3)
    replay = Replay.empty(spec, 7, 2)
    assert (replay.steps.frame.dtype, replay.steps.frame.size) == (np.uint8, 7 * 2)
    for moment in range(moments):
        replay = jax.jit(Replay.add)(replay, jax.tree.map(lambda a, t=moment: a[t : t + 1], steps))
    batch = jax.device_get(SAMPLE(replay, jax.random.key(seed), 300, 3, 0.9, 3))

    for row in np.unique(batch.action[:, 0], return_index=True)[1]:
        first, world = divmod(int(batch.action[row, 0]), 2)
        has_outcome = terminated[first, world] or not (ended[first, world] or first == moments - 1)
        assert batch.weight[row] == (has_outcome and (moments <= 7 or first >= moments - 5))
        if batch.weight[row]:
            np.testing.assert_array_equal(batch.observation["pixels"][row], stacks[first, world])
        if batch.weight[row] and batch.discount[row]:
            last = int(batch.outcome["critic"][row, 0]) // 2
            assert not ended[first : last + 1, world].any()
            np.testing.assert_array_equal(batch.outcome["pixels"][row], stacks[last + 1, world])


@pytest.mark.parametrize(
    ("algo", "changes"),
    [
        ("tqc", {"tau": 0.3, "discount": 0.7, "updates_per_step": 2, "dropped_quantiles": 3}),
        ("ppo", {"clip": 0.3, "discount": 0.7, "anneal_steps": 99, "max_gradient_norm": 5}),
    ],
)
def test_runs_that_differ_only_in_numbers_compile_the_same_programs(algo, changes):
    def program(**settings):
        probe = Probe(lambda *_: {"reward": 1.0})
        ppo = algo == "ppo" and PPO(PPOConfig(worlds=64, **settings), probe)
        learner = ppo or LEARNERS[algo](probe, **settings)
        learner._bouts = 1

        def first_update(hyperparameters):
            learner.hyperparameters = hyperparameters
            return learner.update(learner.init(0), np.float32(0), np.float32(1))

        return jax.jit(first_update).lower(learner.hyperparameters).as_text()

    assert program(learning_rate=0.01, **changes) == program()
