"""Soft actor-critic (Haarnoja et al., 2018), with n-step returns and an adapted temperature."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike

from surefoot.core.errors import require
from surefoot.core.options import require_positive, require_widths, require_within
from surefoot.envs.env import Env, EnvSpec, Observation, averaged, merge_summaries, summarize
from surefoot.jax_utils import shards
from surefoot.rl.learner import (
    DeviceLearner,
    Hyperparameters,
    LearnerConfig,
    LearnerState,
    Metrics,
    as_rows,
    descend,
    keep_if_finite,
)
from surefoot.rl.networks import MLP, Activation, Normalizer, PixelNetwork, weight_count
from surefoot.rl.own_network import OwnNetwork
from surefoot.rl.policies import SquashedPixelPolicy, SquashedPolicy, pixel_normalizer
from surefoot.rl.replay import Batch, Replay, Steps

_MOST_CRITICS = 32
_LARGEST_GPU_REPLAY = 2_000_000


@dataclasses.dataclass(frozen=True, kw_only=True)
class SACConfig(LearnerConfig):
    """The settings of soft actor-critic (SAC)."""

    worlds: int = 16
    """Worlds simulated side by side."""
    horizon: int = 1
    """Steps of each world between rounds of learning."""
    updates_per_step: float = 0.25
    """Gradient steps for each step of one world."""
    time_limit: int | None = None
    """Time out training episodes after this many steps, to see more of how they start."""
    warmup_steps: int = 1000
    """Steps with random actions before learning starts."""
    buffer_size: int = 250_000
    """Steps kept for replay, over all worlds."""
    batch_size: int = 128
    """Samples in each gradient step."""
    n_step: int = 3
    """Observed rewards in each return, before the critics take over."""
    discount: float = 0.98
    """What a reward one step later is worth."""
    learning_rate: float = 1e-3
    """Of the actor, the critics and the temperature."""
    anneal_steps: int = 0
    """If above 0, the learning rate falls to a tenth over this many steps."""
    tau: float = 0.02
    """How far the target critics move towards the critics at each gradient step."""
    actor_every: int = 2
    """The actor and the temperature learn at one in this many gradient steps."""
    initial_std: float = 1.0
    """The actor's noise at the start, before tanh brings actions within -1 to 1."""
    initial_temperature: float = 0.1
    """The first weight of the entropy. It then adapts to reach target_entropy."""
    target_entropy: float = -1.0
    """For each action. Uniform noise has 0.69."""
    usual_action: float = 1.0
    """The size of a useful action. The warm-up stays within it, and the critics count in it."""
    action_penalty: float = 0.0
    """Weight of the squared actions in the actor's loss. It keeps them off their bounds."""
    actor_layers: tuple[int, ...] = (128, 128)
    """Widths of the actor's hidden layers."""
    critic_layers: tuple[int, ...] = (128, 128)
    """Widths of each critic's hidden layers."""
    critics: int = 2
    """How many critics there are."""
    activation: Activation = "relu"
    """The hidden layers' nonlinearity."""
    layer_norm: bool = True
    """Normalize the critics' hidden layers."""
    normalize: bool = True
    """Scale observations and rewards by their running statistics."""

    _algo: ClassVar[str] = "sac"
    _traced: ClassVar[tuple[str, ...]] = (
        *("updates_per_step", "warmup_steps", "discount", "learning_rate", "tau"),
        *("actor_every", "initial_temperature", "target_entropy", "anneal_steps", "action_penalty"),
        "state_loss_weight",
    )
    _architecture: ClassVar[tuple[str, ...]] = (
        *("actor_layers", "critic_layers", "critics", "activation", "layer_norm", "normalize"),
        *("actor_network", "critic_network", "usual_action", "encoder_kernels", "encoder_channels"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "learner.", "worlds", "horizon", "batch_size", "actor_every", "tau")
        require_positive(self, "learner.", "learning_rate", "initial_temperature", "n_step")
        require_positive(self, "learner.", "usual_action")
        require_positive(self, "learner.", "updates_per_step", "time_limit", "initial_std")
        require_within(self, "learner.", 0, 1, "discount", "tau", "usual_action")
        require_within(
            self, "learner.", 0, math.inf, "warmup_steps", "anneal_steps", "action_penalty"
        )
        require_within(self, "learner.", 1, _MOST_CRITICS, "critics")
        require_within(self, "learner.", 1, 2**31 - 1, "buffer_size")
        require_widths(self, "learner.", "actor_layers", "critic_layers")
        require(
            self.target_entropy < math.log(2),
            f"learner.target_entropy is {self.target_entropy}, and no policy has more than 0.69 "
            "for each action. Lower it.",
        )
        least = self.worlds * max(self.horizon, self.n_step)
        require(
            self.buffer_size >= least,
            f"learner.buffer_size is {self.buffer_size:,}, and {self.worlds:,} worlds need at "
            f"least {least:,}. Raise it, or lower learner.worlds.",
        )

    def _new_actor(self, spec: EnvSpec, rng: np.random.Generator) -> "Actor":
        inputs, actions = spec.observation_sizes["actor"], spec.action_size
        start = np.repeat([0, math.log(self.initial_std)], actions).astype(np.float32)
        if self.actor_network:
            return OwnNetwork.create(self.actor_network, inputs, 2 * actions, rng, start)
        if spec.image:
            start = np.pad(start, (0, spec.observation_sizes["critic"]))
        widths = [inputs, *self.actor_layers, len(start)]
        shared: dict[str, Any] = {"activation": self.activation, "output_gain": 0.01, "rng": rng}
        if spec.image is None:
            actor = MLP.create(widths, **shared)
            return eqx.tree_at(lambda mlp: mlp.biases[-1], actor, jax.device_put(start))
        encoder = spec.image, self.encoder_kernels, self.encoder_channels
        seeing = PixelNetwork.create(*encoder, widths, **shared)
        return eqx.tree_at(lambda network: network.head.biases[-1], seeing, jax.device_put(start))

    def _new_policy(self, spec: EnvSpec, actor: "Actor") -> SquashedPolicy:
        normalizer = Normalizer.create((spec.observation_sizes["actor"],), active=self.normalize)
        if not isinstance(actor, PixelNetwork):
            return SquashedPolicy(normalizer, actor)
        return SquashedPixelPolicy(
            normalizer, actor, pixel_normalizer(actor, spec), spec.action_size
        )

    def _blank_policy(self, spec: EnvSpec) -> SquashedPolicy:
        return self._new_policy(spec, self._new_actor(spec, np.random.default_rng(0)))

    def memory_needed(self, spec: EnvSpec) -> int:
        actor, critic = spec.observation_sizes["actor"], spec.observation_sizes["critic"]
        replay = self.buffer_size * (2 * (actor + critic) + spec.action_size + 2)
        # Frames are kept as bytes, and a batch holds them twice as floats.
        pixels = math.prod(spec.image) if spec.image else 0
        replay += pixels * (self.buffer_size // (4 * spec.image_history) + 2 * self.batch_size)
        weights = weight_count((actor, *self.actor_layers))
        weights += self.critics * weight_count((critic, *self.critic_layers, self._critic_outputs))
        hidden = sum(self.actor_layers) + self.critics * sum(self.critic_layers)
        # Each weight has two moments, in the old state, the new and the best, and a gradient.
        return 4 * (replay + 10 * weights + self.batch_size * (2 * hidden + self.n_step))

    @property
    def _critic_outputs(self) -> int:
        return 1

    def _size_in_words(self) -> tuple[str, str]:
        return (
            f"Replaying {self.buffer_size:,} steps in batches of {self.batch_size:,} through "
            f"layers {self.actor_layers} and {self.critic_layers}",
            "Lower learner.buffer_size, learner.batch_size or the layers' widths",
        )

    def _warnings(self, steps: int, worlds: int) -> Iterator[str]:
        if (warmup := self.warmup_steps) >= steps:
            yield f"Learning starts after {warmup:,} steps (learner.warmup_steps). Raise --steps."

    def _worlds_for_a_gpu(self, *, cameras: bool) -> int:
        return 256 if cameras else 1024

    def _with_more_worlds(self, worlds: int, steps: int) -> tuple[Self, int]:
        factor = worlds / self.worlds
        steps = round(factor * steps)
        return dataclasses.replace(
            self,
            worlds=worlds,
            horizon=8,  # or the host would hear of every step
            batch_size=4 * self.batch_size,
            updates_per_step=self.updates_per_step / factor,
            warmup_steps=round(factor * self.warmup_steps),
            anneal_steps=round(factor * self.anneal_steps),
            buffer_size=max(self.buffer_size, min(steps, _LARGEST_GPU_REPLAY), 16 * worlds),
        ), steps

    def _for_budget(self, steps: int) -> Self:
        return dataclasses.replace(self, anneal_steps=steps)

    def _with_half_the_worlds(self) -> Self | None:
        if self.worlds < 2:
            return None
        worlds, length = self.worlds // 2, self.buffer_size // self.worlds
        return dataclasses.replace(self, worlds=worlds, buffer_size=worlds * length)


Network = MLP | OwnNetwork
Actor = Network | PixelNetwork
Critics = tuple[Network, ...]

# Each update logs a line and may stop the run, so it spans many iterations.
_STEPS_PER_UPDATE = 250
# A call costs a millisecond or two. With more iterations than this, one program for them all pays
# better than a learning program that every task shares.
_MOST_CALLS = 32
_ADAM = optax.scale_by_adam()


class Agent(eqx.Module):
    policy: SquashedPolicy
    log_temperature: jax.Array
    entropy: jax.Array
    """For each action, at the actor's last gradient step."""
    critics: Critics
    target_critics: Critics
    critic_normalizer: Normalizer
    reward_normalizer: Normalizer
    actor_optimizer: optax.OptState
    critic_optimizer: optax.OptState
    gradient_steps: jax.Array
    step_remainder: jax.Array
    """The part of a gradient step that `updates_per_step` has left over."""

    @property
    def reward_scale(self) -> jax.Array:
        """Rewards are not centred, which would change what a failure costs."""
        rewards = self.reward_normalizer
        return jnp.maximum(jnp.sqrt(rewards.variance + rewards.mean**2), 1e-6)


class SAC(DeviceLearner):
    has_replay = True

    def __init__(self, config: SACConfig, env: Env, devices: int = 1) -> None:
        config._require_fit(env.spec)
        super().__init__(config, env, devices)
        self.config, self._batch_size = config, math.ceil(config.batch_size / devices)
        self._steps_per_iteration = self.worlds * config.horizon
        self._iterations = max(1, _STEPS_PER_UPDATE // self._steps_per_iteration)
        self.steps_per_update = self._iterations * self._steps_per_iteration
        self._collect = jax.jit(self.collect)
        self._improve = jax.jit(self.improve, donate_argnames="replay")
        self._at_once = jax.jit(self._in_a_loop, donate_argnames="replay")

    def networks(self, seed: int) -> tuple[Actor, Critics]:
        config, spec, rng = self.config, self.env.spec, np.random.default_rng(seed)
        sizes, actions = spec.observation_sizes, spec.action_size
        create = functools.partial(MLP.create, activation=config.activation, rng=rng)
        actor = config._new_actor(spec, rng)
        widths = [sizes["critic"] + actions, *config.critic_layers, config._critic_outputs]
        return actor, tuple(
            OwnNetwork.create(config.critic_network, widths[0], widths[-1], rng)
            if config.critic_network
            else create(widths, output_gain=0.1, layer_norm=config.layer_norm)
            for _ in range(config.critics)
        )

    def update(
        self, state: LearnerState, step: ArrayLike, update_scale: ArrayLike
    ) -> tuple[LearnerState, Metrics]:
        run = self._at_once if self._iterations > _MOST_CALLS else self._one_by_one
        return self._run_update(run, state, step, update_scale, self.hyperparameters)

    def iterate(
        self,
        state: LearnerState,
        step: ArrayLike,
        update_scale: ArrayLike,
        hyperparameters: Hyperparameters,
    ) -> tuple[LearnerState, Metrics]:
        return self._run_update(self._in_a_loop, state, step, update_scale, hyperparameters)

    def _run_update(
        self,
        run: Any,
        state: LearnerState,
        step: ArrayLike,
        update_scale: ArrayLike,
        hyperparameters: Hyperparameters,
    ) -> tuple[LearnerState, Metrics]:
        carry = state.agent, (state.env, state.observation), state.key
        (agent, worlds, key), replay, totals = run(
            carry, state.replay, {**hyperparameters, "step": step}, update_scale
        )
        agent, metrics = _conclude(agent, state.agent, totals, np.float32(self._iterations))
        return LearnerState(agent, worlds[0], worlds[1], key, replay), metrics

    def _iteration(
        self, carry: Any, replay: Any, hyperparameters: Hyperparameters, update_scale: ArrayLike
    ) -> Any:
        agent, worlds, key = carry
        worlds, key, fresh, summary = self._collect(
            agent.policy, worlds, key, replay.now, hyperparameters
        )
        agent, replay, key, sums = self._improve(
            agent, replay, key, fresh, hyperparameters, update_scale
        )
        return (agent, worlds, key), replay, (summary, sums)

    def _one_by_one(
        self, carry: Any, replay: Any, hyperparameters: Hyperparameters, update_scale: ArrayLike
    ) -> Any:
        totals = None
        for _ in range(self._iterations):
            carry, replay, metrics = self._iteration(carry, replay, hyperparameters, update_scale)
            totals = metrics if totals is None else _add_up(totals, metrics)
        return carry, replay, totals

    def _in_a_loop(
        self, carry: Any, replay: Any, hyperparameters: Hyperparameters, update_scale: ArrayLike
    ) -> Any:
        def iteration(_: jax.Array, so_far: Any) -> Any:
            carry, replay, metrics = self._iteration(
                so_far[0], so_far[1], hyperparameters, update_scale
            )
            return carry, replay, _add_up(so_far[2], metrics)

        shapes = jax.eval_shape(self._iteration, carry, replay, hyperparameters, update_scale)[2]
        nothing = jax.tree.map(jnp.zeros_like, shapes)
        return jax.lax.fori_loop(0, self._iterations, iteration, (carry, replay, nothing))

    def start(
        self, seed: jax.Array, networks: tuple[Actor, Critics], hyperparameters: Hyperparameters
    ) -> LearnerState:
        (actor, critics), config, spec = networks, self.config, self.env.spec
        key, env_key = jax.random.split(jax.random.PRNGKey(seed))
        log_temperature = jnp.log(hyperparameters["initial_temperature"])
        normalizer = functools.partial(Normalizer.create, active=config.normalize)
        agent = Agent(
            policy=config._new_policy(spec, actor),
            log_temperature=log_temperature,
            entropy=jnp.float32(0),
            critics=critics,
            target_critics=critics,
            critic_normalizer=normalizer((spec.observation_sizes["critic"],)),
            reward_normalizer=normalizer(()),
            actor_optimizer=_ADAM.init((actor, log_temperature)),
            critic_optimizer=_ADAM.init(critics),
            gradient_steps=jnp.int32(0),
            step_remainder=jnp.float32(0),
        )
        replay = Replay.empty(spec, config.buffer_size // self.worlds, self.env.worlds)
        return LearnerState(agent, *self.env.reset(shards.own(env_key), stagger=True), key, replay)

    def collect(
        self,
        policy: SquashedPolicy,
        worlds: tuple[Any, Observation],
        key: jax.Array,
        now: jax.Array,
        hyperparameters: Hyperparameters,
    ) -> tuple[tuple[Any, Observation], jax.Array, Steps, Metrics]:
        env_state, step_env = self.env._begin_rollout(worlds[0], self.config.horizon)

        def step(carry: tuple[Any, Observation], noise: jax.Array) -> Any:
            env_state, observation = carry
            sampled, *_ = policy.sample(policy.inputs(observation), noise)
            uniform = self.config.usual_action * jax.lax.erf(noise / math.sqrt(2))
            # A NaN from an update that is going to be skipped must not get into the replay.
            action = jnp.nan_to_num(
                jnp.where(self._is_warm(now, hyperparameters), sampled, uniform)
            )
            env_state, transition = step_env(env_state, action)
            fresh = Steps.of(observation, action, transition, self.env.spec.image_history)
            lean = dataclasses.replace(transition, observation={}, final_observation={})
            return (env_state, transition.observation), (fresh, lean)

        key, noise_key = jax.random.split(key)
        shape = (self.config.horizon, self.env.worlds, self.env.spec.action_size)
        worlds, (fresh, transitions) = jax.lax.scan(
            step, (env_state, worlds[1]), jax.random.normal(noise_key, shape)
        )
        return worlds, key, fresh, summarize(transitions)

    def improve(
        self,
        agent: Agent,
        replay: Replay,
        key: jax.Array,
        fresh: Steps,
        hyperparameters: Hyperparameters,
        update_scale: jax.Array,
    ) -> tuple[Agent, Replay, jax.Array, Metrics]:
        """Take in fresh steps, and make the gradient steps that they earn. Metrics are sums."""
        earned = (
            self._is_warm(replay.now, hyperparameters)
            * self._steps_per_iteration
            * hyperparameters["updates_per_step"]
        )
        count, step_remainder = jnp.divmod(agent.step_remainder + earned, 1)
        history = self.env.spec.image_history
        agent = dataclasses.replace(
            _with_statistics_of(agent, fresh, history), step_remainder=step_remainder
        )
        replay = replay.add(fresh)
        span = hyperparameters["anneal_steps"]
        done = jnp.where(span > 0, jnp.minimum(hyperparameters["step"] / span, 1), 0)
        hyperparameters = hyperparameters | {
            "learning_rate": update_scale * hyperparameters["learning_rate"] * (1 - 0.9 * done)
        }

        def gradient_step(_: jax.Array, carry: Any) -> Any:
            agent, key, sums = carry
            key, sample_key, noise_key = jax.random.split(key, 3)
            size, n_step = self._batch_size, self.config.n_step
            batch = _normalized(
                replay.sample(sample_key, size, n_step, hyperparameters["discount"], history), agent
            )
            noise = jax.random.normal(noise_key, (2, *batch.action.shape))
            agent, metrics = self._train_critics(agent, batch, noise[0], hyperparameters)
            agent = jax.lax.cond(
                agent.gradient_steps % hyperparameters["actor_every"].astype(jnp.int32) == 0,
                lambda: self._train_actor(agent, batch, noise[1], hyperparameters),
                lambda: agent,
            )
            return agent, key, jax.tree.map(jnp.add, sums, metrics)

        sums = dict.fromkeys(("sac/value", "sac/value_loss"), jnp.float32(0))
        agent, key, sums = jax.lax.fori_loop(
            0, count.astype(jnp.int32), gradient_step, (agent, key, sums)
        )
        return agent, replay, key, shards.mean(sums)

    def predict(self, critics: Critics, seen: jax.Array, action: jax.Array) -> jax.Array:
        """Of shape (batch, critics, outputs)."""
        inputs = jnp.concatenate([seen, action / self.config.usual_action], axis=-1)
        return jnp.stack([critic(inputs) for critic in critics], axis=-2)

    def _is_warm(self, now: jax.Array, hyperparameters: Hyperparameters) -> jax.Array:
        return now >= hyperparameters["warmup_steps"] / self.worlds

    def _train_critics(
        self, agent: Agent, batch: Batch, noise: jax.Array, hyperparameters: Hyperparameters
    ) -> tuple[Agent, Metrics]:
        action, log_probability, _ = agent.policy.sample(agent.policy.inputs(batch.outcome), noise)
        future, shares = self._futures(
            self.predict(agent.target_critics, batch.outcome["critic"], action), hyperparameters
        )
        future -= jnp.exp(agent.log_temperature) * log_probability[:, None]
        targets = batch.reward[:, None] + batch.discount[:, None] * future
        shares *= batch.weight[:, None] / len(targets)

        predictions, pull_back = jax.vjp(
            lambda critics: self.predict(critics, batch.observation["critic"], batch.action),
            agent.critics,
        )
        (gradient,) = pull_back(self._loss_slope(predictions, targets, shares))
        critics, moments = descend(
            _ADAM, agent.critics, gradient, agent.critic_optimizer, hyperparameters["learning_rate"]
        )
        value = predictions.mean((1, 2))
        error = (shares * (targets - value[:, None])).sum(1) * len(targets)
        return dataclasses.replace(
            agent,
            critics=critics,
            target_critics=optax.incremental_update(
                critics, agent.target_critics, hyperparameters["tau"]
            ),
            critic_optimizer=moments,
            gradient_steps=agent.gradient_steps + 1,
        ), {
            "sac/value": value.mean() * agent.reward_scale,
            "sac/value_loss": jnp.square(error).mean(),
        }

    def _train_actor(
        self, agent: Agent, batch: Batch, noise: jax.Array, hyperparameters: Hyperparameters
    ) -> Agent:
        inputs = agent.policy.inputs(batch.observation)

        def loss(network: Actor) -> tuple[jax.Array, jax.Array]:
            policy = dataclasses.replace(agent.policy, network=network)
            action, log_probability, guess = policy.sample(inputs, noise)
            value = self._value(self.predict(agent.critics, batch.observation["critic"], action))
            gain = value - jnp.exp(agent.log_temperature) * log_probability
            gain -= hyperparameters["action_penalty"] * jnp.square(action).sum(-1)
            if guess is not None:
                missed = jnp.square(guess - batch.observation["critic"]).mean(-1)
                gain -= hyperparameters["state_loss_weight"] * missed
            return -jnp.mean(batch.weight * gain), log_probability

        gradient, log_probability = jax.grad(loss, has_aux=True)(agent.policy.network)
        entropy, usable = shards.total((-log_probability @ batch.weight, batch.weight.sum()))
        entropy = entropy / jnp.maximum(usable, 1) / noise.shape[-1]
        (network, log_temperature), moments = descend(
            _ADAM,
            (agent.policy.network, agent.log_temperature),
            (gradient, entropy - hyperparameters["target_entropy"]),
            agent.actor_optimizer,
            hyperparameters["learning_rate"],
        )
        return dataclasses.replace(
            agent,
            policy=dataclasses.replace(agent.policy, network=network),
            log_temperature=log_temperature,
            entropy=entropy,
            actor_optimizer=moments,
        )

    # TQC differs in these three alone.

    def _futures(
        self, predictions: jax.Array, hyperparameters: Hyperparameters
    ) -> tuple[jax.Array, jax.Array]:
        """Returns to learn towards, as (batch, futures), and their shares, which sum to 1."""
        lowest = predictions.min(1)
        return lowest, jnp.ones_like(lowest)

    def _loss_slope(
        self, predictions: jax.Array, targets: jax.Array, shares: jax.Array
    ) -> jax.Array:
        """The derivative of the critics' loss by each prediction."""
        return shares[:, None] * (predictions - targets[:, None])

    def _value(self, predictions: jax.Array) -> jax.Array:
        """What the actor climbs."""
        return predictions.min((1, 2))


def _with_statistics_of(agent: Agent, fresh: Steps, history: int) -> Agent:
    seen, reward, usable = jax.tree.map(as_rows, (fresh.observation, fresh.reward, fresh.usable))
    weight = usable.astype(jnp.float32)
    if fresh.frame is not None:  # older frames have the statistics of the newest
        seen = seen | {"pixels": jnp.tile(as_rows(fresh.frame), history)}
    return dataclasses.replace(
        agent,
        policy=agent.policy.adapted(seen, agent.policy.inputs(seen), weight),
        critic_normalizer=agent.critic_normalizer.update(seen["critic"], weight),
        reward_normalizer=agent.reward_normalizer.update(reward, weight),
    )


def _normalized(batch: Batch, agent: Agent) -> Batch:
    """For the critics. The policy normalizes its own inputs."""

    def normalize(seen: Observation) -> Observation:
        return seen | {"critic": agent.critic_normalizer(seen["critic"])}

    return batch._replace(
        observation=normalize(batch.observation),
        outcome=normalize(batch.outcome),
        reward=batch.reward / agent.reward_scale,
    )


@jax.jit
def _add_up(so_far: tuple[Metrics, Metrics], new: tuple[Metrics, Metrics]) -> Any:
    return merge_summaries(so_far[0], new[0]), jax.tree.map(jnp.add, so_far[1], new[1])


@jax.jit
def _conclude(
    agent: Agent, before: Agent, totals: tuple[Metrics, Metrics], iterations: jax.Array
) -> tuple[Agent, Metrics]:
    summary, sums = totals
    # With no gradient step these are NaN, which the log leaves out.
    means = {name: sums[name] / (agent.gradient_steps - before.gradient_steps) for name in sums}
    agent, skipped = keep_if_finite(agent, before)
    state = {
        "sac/entropy": agent.entropy,
        "sac/temperature": jnp.exp(agent.log_temperature),
        "sac/gradient_steps": agent.gradient_steps,
    }
    return agent, averaged(summary, iterations) | means | skipped | state
