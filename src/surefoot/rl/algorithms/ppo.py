"""Proximal policy optimization (Schulman et al., 2017), with a KL-adapted learning rate."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike

from surefoot.core.options import require_positive, require_widths, require_within
from surefoot.envs.env import Env, EnvSpec, Observation, Transition, summarize
from surefoot.jax_utils import shards
from surefoot.jax_utils.programs import Program
from surefoot.rl.learner import (
    DeviceLearner,
    Hyperparameters,
    LearnerState,
    Metrics,
    as_rows,
    descend,
    keep_if_finite,
)
from surefoot.rl.networks import (
    MLP,
    Normalizer,
    weight_count,
)
from surefoot.rl.on_policy import (
    Actor,
    OnPolicyConfig,
    clipped_adam,
    split_minibatches,
    with_memory,
)
from surefoot.rl.own_network import OwnNetwork
from surefoot.rl.policies import (
    Inputs,
    Policy,
)

# Below this the KL divergence is so sensitive that the learning rate collapses.
MIN_STD = 0.01


@dataclasses.dataclass(frozen=True, kw_only=True)
class PPOConfig(OnPolicyConfig):
    """The settings of proximal policy optimization (PPO)."""

    discount: float = 0.98
    """What a reward one step later is worth."""
    gae_lambda: float = 0.95
    """How far advantages trust observed rewards over the critic."""
    clip: float = 0.2
    """How far an action's probability ratio may move from 1 and still be rewarded."""
    learning_rate: float = 1e-3
    """The critic's learning rate, and the actor's first."""
    target_kl: float = 0.01
    """The actor's learning rate adapts to keep each update's KL divergence near this, unless 0."""
    entropy_bonus: float = 0.0
    """Weight of the entropy, summed over actions, in the objective."""
    anneal_steps: int = 0
    """If above 0, over this many steps the entropy bonus falls to 0, target_kl falls to a fifth,
    and smoothness rises from 0."""
    smoothness: float = 0.0
    """Weight of the actions' second differences in time."""
    critic_warmup: int = 0
    """For so many updates only the critic learns, which protects a policy that had none."""
    initial_std: float = 0.5
    """Exploration noise at the start, where actions span -1 to 1."""
    critic_layers: tuple[int, ...] = (64, 64)
    """Widths of the critic's hidden layers."""

    _algo: ClassVar[str] = "ppo"
    _traced: ClassVar[tuple[str, ...]] = (
        *("discount", "gae_lambda", "clip", "learning_rate", "target_kl", "entropy_bonus"),
        *("anneal_steps", "max_gradient_norm", "initial_std", "state_loss_weight", "smoothness"),
        "critic_warmup",
    )
    _architecture: ClassVar[tuple[str, ...]] = (
        *OnPolicyConfig._architecture,
        "critic_layers",
        "critic_network",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "learner.", "clip", "learning_rate")
        require_within(self, "learner.", 0, 1, "discount", "gae_lambda")
        require_within(self, "learner.", MIN_STD, 1, "initial_std")
        require_within(self, "learner.", 0, math.inf, "entropy_bonus", "anneal_steps")
        require_within(self, "learner.", 0, math.inf, "target_kl", "smoothness", "critic_warmup")
        require_widths(self, "learner.", "critic_layers")

    def memory_needed(self, spec: EnvSpec) -> int:
        samples, widths = self.worlds * self.horizon, self.critic_layers
        floats = samples * max(widths, default=0) + 2 * sum(widths) * samples // self.minibatches
        floats += 10 * weight_count((spec.observation_sizes["critic"], *widths))
        return super().memory_needed(spec) + 4 * floats

    def _size_in_words(self) -> tuple[str, str]:
        return (
            f"Training {self.worlds:,} worlds x {self.horizon:,} steps with layers "
            f"{self.actor_layers} and {self.critic_layers}",
            "Lower learner.worlds, learner.horizon or the layers' widths",
        )

    def _whole_worlds(self, worlds: int) -> int:
        """How many of a device's worlds each minibatch holds; 0 if smoothness cannot be taken."""
        each, spare = divmod(worlds, self.minibatches)
        return 0 if spare or self.horizon < 3 else each

    def _warnings(self, steps: int, worlds: int) -> Iterator[str]:
        if steps <= self.critic_warmup * self.worlds * self.horizon:
            yield "The actor will not learn: learner.critic_warmup takes up all of the run's steps."
        if self.smoothness and not self._whole_worlds(worlds):
            yield (
                f"learner.smoothness is left out: it needs a horizon of 3, and a device's worlds "
                f"({worlds:,}) to divide among the minibatches ({self.minibatches})."
            )

    def _with_more_worlds(self, worlds: int, steps: int) -> tuple[Self, int]:
        wider, factor = self._widened(worlds)
        anneal_steps = round(factor * self.anneal_steps)
        return dataclasses.replace(wider, anneal_steps=anneal_steps), round(factor * steps)

    def _for_budget(self, steps: int) -> Self:
        return dataclasses.replace(self, anneal_steps=steps)


Critic = MLP | OwnNetwork

_LEARNING_RATE_RANGE = (1e-6, 1e-2)


class Agent(eqx.Module):
    policy: Policy
    log_std: jax.Array
    critic: Critic
    critic_normalizer: Normalizer
    return_normalizer: Normalizer
    """The critic predicts normalized returns, so that the scale of rewards needs no tuning."""
    actor_optimizer: optax.OptState
    critic_optimizer: optax.OptState
    learning_rate: jax.Array

    def value(self, observation: Observation) -> jax.Array:
        normalized = self.critic(self.critic_normalizer(observation["critic"]))
        return self.return_normalizer.restore(normalized[..., 0])


class Rollout(NamedTuple):
    """Arrays of shape (horizon, worlds, ...)."""

    observation: Observation
    actor_inputs: Inputs
    mean: jax.Array
    action: jax.Array
    transition: Transition


class Samples(NamedTuple):
    """Rows to learn from. Inputs and returns are normalized."""

    actor_inputs: Inputs
    critic_input: jax.Array
    action: jax.Array
    mean: jax.Array
    log_probability: jax.Array
    advantage: jax.Array
    target: jax.Array
    weight: jax.Array


class PPO(DeviceLearner):
    def __init__(self, config: PPOConfig, env: Env, devices: int = 1) -> None:
        config._require_fit(env.spec)
        super().__init__(config, env, devices)
        self.config, self.steps_per_update = config, self.worlds * config.horizon
        self._collect = Program(self.collect, "some" if env._is_light else "full")
        self._improve = Program(self.improve, "full" if env.spec.image else "some")

    def prepare(self, *, init: bool) -> None:
        state, number = self.template(), np.float32(0)
        given = state.agent.policy, state.agent.log_std, (state.env, state.observation), state.key
        super().prepare(init=init)  # first, so that a core is busy while the next is traced
        self._collect.prepare(*given)
        rollout = self._collect.shapes(*given)[2]
        self._improve.prepare(state.agent, rollout, number, number, self.hyperparameters)

    def networks(self, seed: int) -> tuple[Actor, Critic]:
        config, spec = self.config, self.env.spec
        sizes, rng = spec.observation_sizes, np.random.default_rng(seed)
        actor = config._new_actor(spec, rng)
        if config.critic_network:
            return actor, OwnNetwork.create(config.critic_network, sizes["critic"], 1, rng)
        # It starts near zero: a random critic's first advantages would lead the actor astray.
        widths = [sizes["critic"], *config.critic_layers, 1]
        return actor, MLP.create(widths, config.activation, output_gain=0.01, rng=rng)

    def iterate(
        self,
        state: LearnerState,
        step: ArrayLike,
        update_scale: ArrayLike,
        hyperparameters: Hyperparameters,
    ) -> tuple[LearnerState, Metrics]:
        agent, worlds = state.agent, (state.env, state.observation)
        (env_state, observation), key, rollout, summary = self._collect(
            agent.policy, agent.log_std, worlds, state.key
        )
        agent, metrics = self._improve(agent, rollout, step, update_scale, hyperparameters)
        return LearnerState(agent, env_state, observation, key), metrics | summary

    def start(
        self, seed: jax.Array, networks: tuple[Actor, Critic], hyperparameters: Hyperparameters
    ) -> LearnerState:
        key, env_key = jax.random.split(jax.random.PRNGKey(seed))
        (actor, critic), spec = networks, self.env.spec
        log_std = jnp.full(spec.action_size, jnp.log(hyperparameters["initial_std"]))
        agent = Agent(
            policy=self.config._new_policy(spec, actor, hyperparameters["initial_std"]),
            log_std=log_std,
            critic=critic,
            critic_normalizer=Normalizer.create(
                (spec.observation_sizes["critic"],), active=self.config.normalize
            ),
            return_normalizer=Normalizer.create(()),
            actor_optimizer=clipped_adam(hyperparameters).init((actor, log_std)),
            critic_optimizer=clipped_adam(hyperparameters).init(critic),
            learning_rate=hyperparameters["learning_rate"],
        )
        env_state, observation = self.env.reset(shards.own(env_key), stagger=True)
        memory = agent.policy.blank_memory(observation)
        return LearnerState(agent, env_state, with_memory(observation, memory=memory), key)

    def collect(
        self, policy: Policy, log_std: jax.Array, worlds: tuple[Any, Observation], key: jax.Array
    ) -> tuple[tuple[Any, Observation], jax.Array, Rollout, Metrics]:
        env_state, step_env = self.env._begin_rollout(worlds[0], self.config.horizon)

        def step(carry: tuple[Any, Observation], noise: jax.Array) -> tuple[Any, Rollout]:
            env_state, observation = carry
            memory = observation.get("memory", policy.blank_memory(observation))
            inputs, mean, memory = policy.advance(observation, memory)
            env_state, transition = step_env(env_state, mean + noise)
            # Images are large, and `inputs` has all that is needed of them.
            seen = {group: observation[group] for group in ("actor", "critic")}
            outcome = {"critic": transition.final_observation["critic"]}
            lean = dataclasses.replace(transition, observation={}, final_observation=outcome)
            rollout = Rollout(seen, inputs, mean, mean + noise, lean)
            memory = jnp.where(transition.done[:, None], 0, memory)
            return (env_state, with_memory(transition.observation, memory=memory)), rollout

        key, noise_key = jax.random.split(key)
        shape = (self.config.horizon, self.env.worlds, self.env.spec.action_size)
        noise = jnp.exp(log_std) * jax.random.normal(noise_key, shape)
        worlds, rollout = jax.lax.scan(step, (env_state, worlds[1]), noise)
        return worlds, key, rollout, summarize(rollout.transition)

    def improve(
        self,
        before: Agent,
        rollout: Rollout,
        step: jax.Array,
        update_scale: jax.Array,
        hyperparameters: Hyperparameters,
    ) -> tuple[Agent, Metrics]:
        config, span = self.config, hyperparameters["anneal_steps"]
        remaining = jnp.where(span > 0, jnp.maximum(0, 1 - step / span), 1)
        agent, samples = _prepare(before, rollout, hyperparameters)
        scheduled = {
            "entropy_bonus": hyperparameters["entropy_bonus"] * remaining,
            "smoothness": hyperparameters["smoothness"] * jnp.where(span > 0, 1 - remaining, 1),
            "target_kl": hyperparameters["target_kl"] * (0.2 + 0.8 * remaining) * update_scale**2,
            "learning_rate": hyperparameters["learning_rate"] * update_scale,
            "actor_learns": step >= hyperparameters["critic_warmup"] * self.steps_per_update,
        }
        learn = functools.partial(
            _gradient_step,
            old_log_std=agent.log_std,
            hyperparameters=hyperparameters | scheduled,
            whole_worlds=config._whole_worlds(self.env.worlds),
        )
        minibatches = jax.tree.map(
            functools.partial(split_minibatches, count=config.minibatches), samples
        )
        agent, metrics = jax.lax.scan(
            lambda agent, _: jax.lax.scan(learn, agent, minibatches), agent, length=config.epochs
        )

        # Only now, so that the epochs saw observations exactly as the rollout did.
        seen = jax.tree.map(as_rows, rollout.observation)
        agent = dataclasses.replace(
            agent,
            policy=agent.policy.adapted(seen, samples.actor_inputs, samples.weight),
            critic_normalizer=agent.critic_normalizer.update(seen["critic"], samples.weight),
        )
        metrics = jax.tree.map(jnp.mean, metrics) | {
            "ppo/learning_rate": agent.learning_rate,
            "ppo/std": jnp.exp(agent.log_std).mean(),
        }
        agent, skipped = keep_if_finite(agent, before)
        return agent, metrics | skipped


def _prepare(
    agent: Agent, rollout: Rollout, hyperparameters: Hyperparameters
) -> tuple[Agent, Samples]:
    transition = rollout.transition
    values = agent.value(rollout.observation)
    final_values = agent.value(transition.final_observation)
    advantage = as_rows(
        advantages(
            transition,
            values,
            final_values,
            hyperparameters["discount"],
            hyperparameters["gae_lambda"],
        )
    )
    weight = as_rows(~transition.diverged).astype(jnp.float32)
    returns = advantage + as_rows(values)
    normalizer = agent.return_normalizer.update(returns, weight)
    spread = Normalizer.create(()).update(advantage, weight)
    observation, inputs, mean, action = jax.tree.map(as_rows, rollout[:4])
    return dataclasses.replace(agent, return_normalizer=normalizer), Samples(
        actor_inputs=inputs,
        critic_input=agent.critic_normalizer(observation["critic"]),
        action=action,
        mean=mean,
        log_probability=log_probability(action, mean, agent.log_std),
        advantage=(advantage - spread.mean) / (jnp.sqrt(spread.variance) + 1e-8),
        target=normalizer(returns),
        weight=weight,
    )


def _gradient_step(
    agent: Agent,
    batch: Samples,
    *,
    old_log_std: jax.Array,
    hyperparameters: Hyperparameters,
    whole_worlds: int,
) -> tuple[Agent, Metrics]:
    """One gradient step for the actor and one for the critic."""

    def actor_loss(parameters: tuple[Actor, jax.Array]) -> tuple[jax.Array, Metrics]:
        network, log_std = parameters
        policy = dataclasses.replace(agent.policy, network=network)
        mean, guess = policy.outputs(batch.actor_inputs)
        ratio = jnp.exp(log_probability(batch.action, mean, log_std) - batch.log_probability)
        clipped = jnp.clip(ratio, 1 - hyperparameters["clip"], 1 + hyperparameters["clip"])
        gain = jnp.minimum(ratio * batch.advantage, clipped * batch.advantage)
        loss = -jnp.mean(batch.weight * gain) - hyperparameters["entropy_bonus"] * log_std.sum()
        metrics = {"ppo/kl": jnp.mean(kl_divergence(batch.mean, old_log_std, mean, log_std))}
        if whole_worlds:
            loss += hyperparameters["smoothness"] * roughness(
                mean.reshape(-1, whole_worlds, mean.shape[-1])
            )
        if guess is not None:
            error = jnp.mean(batch.weight[:, None] * (guess - batch.critic_input) ** 2)
            loss += hyperparameters["state_loss_weight"] * error
            metrics["ppo/state_loss"] = error
        return loss, metrics

    def critic_loss(critic: Critic) -> jax.Array:
        return jnp.mean(batch.weight * (critic(batch.critic_input)[:, 0] - batch.target) ** 2)

    actor = agent.policy.network, agent.log_std
    actor_gradient, metrics = jax.grad(actor_loss, has_aux=True)(actor)
    value_loss, critic_gradient = jax.value_and_grad(critic_loss)(agent.critic)
    metrics = shards.mean(metrics | {"ppo/value_loss": value_loss})
    adapted = _adapt(agent.learning_rate, metrics["ppo/kl"], hyperparameters["target_kl"])
    learning_rate = jnp.where(
        hyperparameters["target_kl"] > 0, adapted, hyperparameters["learning_rate"]
    )
    learns = hyperparameters["actor_learns"]
    (network, log_std), actor_optimizer = descend(
        clipped_adam(hyperparameters),
        actor,
        actor_gradient,
        agent.actor_optimizer,
        learns * learning_rate,
    )
    critic, critic_optimizer = descend(
        clipped_adam(hyperparameters),
        agent.critic,
        critic_gradient,
        agent.critic_optimizer,
        hyperparameters["learning_rate"],
    )
    return dataclasses.replace(
        agent,
        policy=dataclasses.replace(agent.policy, network=network),
        log_std=jnp.clip(log_std, math.log(MIN_STD), 0),
        critic=critic,
        actor_optimizer=actor_optimizer,
        critic_optimizer=critic_optimizer,
        learning_rate=jnp.where(learns, learning_rate, agent.learning_rate),
    ), metrics


def _adapt(learning_rate: jax.Array, kl: jax.Array, target: jax.Array) -> jax.Array:
    # Quick to slow down and slow to speed up, since each update's first steps have a small KL.
    factor = jnp.where(kl > target * 1.5, 1 / 1.3, jnp.where(kl < target / 1.5, 1.05, 1.0))
    return jnp.clip(learning_rate * factor, *_LEARNING_RATE_RANGE)


# Beyond this, a change is a reaction or a restart rather than jitter, and costs no more.
_LARGE_JERK = 0.25


def advantages(
    transition: Transition,
    values: jax.Array,
    final_values: jax.Array,
    discount: jax.Array,
    gae_lambda: jax.Array,
) -> jax.Array:
    """Generalized advantage estimates for arrays of shape (horizon, worlds).

    A time-out bootstraps from the value of its true last observation, and a failure from nothing.
    A step that diverged has no advantage, so the step before it rests on the critic alone.
    """
    future = jnp.where(transition.terminated, 0, final_values)
    errors = jnp.where(transition.diverged, 0, transition.reward + discount * future - values)

    def accumulate(later: jax.Array, step: tuple[jax.Array, jax.Array]) -> Any:
        error, done = step
        advantage = error + discount * gae_lambda * jnp.where(done, 0, later)
        return advantage, advantage

    start = jnp.zeros_like(values[0])
    return jax.lax.scan(accumulate, start, (errors, transition.done), reverse=True)[1]


def log_probability(action: jax.Array, mean: jax.Array, log_std: jax.Array) -> jax.Array:
    """Of a diagonal Gaussian, up to a constant."""
    return -0.5 * jnp.square((action - mean) * jnp.exp(-log_std)).sum(-1) - log_std.sum()


def kl_divergence(
    old_mean: jax.Array, old_log_std: jax.Array, mean: jax.Array, log_std: jax.Array
) -> jax.Array:
    spread = (jnp.exp(2 * old_log_std) + jnp.square(old_mean - mean)) * jnp.exp(-2 * log_std)
    return (log_std - old_log_std + (spread - 1) / 2).sum(-1)


def roughness(actions: jax.Array) -> jax.Array:
    """Of (horizon, worlds, actions).

    A reward for smoothness would mostly measure the exploration noise, which this leaves out.
    """
    jerks = jnp.abs(jnp.diff(actions, n=2, axis=0))
    return _LARGE_JERK * jnp.tanh(jerks / _LARGE_JERK).sum(-1).mean()
