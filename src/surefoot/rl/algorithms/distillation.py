"""Distillation by DAgger (Ross et al., 2011): the student acts, and the teacher labels."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike

from surefoot.core.options import require_positive, require_within
from surefoot.envs.env import Env, Observation, summarize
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
from surefoot.rl.on_policy import (
    Actor,
    OnPolicyConfig,
    clipped_adam,
    split_minibatches,
    with_memory,
)
from surefoot.rl.policies import Inputs, Policy

# About the size of a teacher's actions, so that the network's outputs are near 1.
_OUTPUT_SCALE = 0.3


@dataclasses.dataclass(frozen=True, kw_only=True)
class DistillConfig(OnPolicyConfig):
    """The settings for distilling a teacher's policy into a student that may see other things."""

    epochs: int = 1
    """Passes over each batch."""
    minibatches: int = 8
    """Gradient steps in each pass."""
    learning_rate: float = 2e-3
    """Adam's learning rate."""
    linear_decay: bool = True
    """Let the learning rate fall in a straight line to 0 at the run's end."""
    action_noise: float = 0.05
    """Added to the student's actions, which span -1 to 1, so that it learns to recover."""

    _algo: ClassVar[str] = "distill"
    _traced: ClassVar[tuple[str, ...]] = (
        *("learning_rate", "max_gradient_norm", "action_noise", "state_loss_weight"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "learner.", "learning_rate")
        require_within(self, "learner.", 0, 1, "action_noise")

    def _size_in_words(self) -> tuple[str, str]:
        return (
            f"Training {self.worlds:,} worlds x {self.horizon:,} steps with layers "
            f"{self.actor_layers}",
            "Lower learner.worlds, learner.horizon or the layers' widths",
        )

    def _warnings(self, steps: int, worlds: int) -> Iterator[str]:
        if self.critic_network:
            yield "learner.critic_network is left out, since distillation has no critic."

    def _with_more_worlds(self, worlds: int, steps: int) -> tuple[Self, int]:
        wider, factor = self._widened(worlds)
        return wider, round(factor * steps)


class Teacher(NamedTuple):
    policy: Policy
    sources: dict[str, str]
    """For each group that its policy reads, the name of that group in the student's world."""

    def view(self, observation: Observation) -> Observation:
        return {group: observation[source] for group, source in self.sources.items()}


class Student(eqx.Module):
    policy: Policy
    optimizer: optax.OptState


class Lesson(NamedTuple):
    """What the student saw, and what the teacher would have done there."""

    seen: Observation
    inputs: Inputs
    label: jax.Array
    weight: jax.Array


class Distillation(DeviceLearner):
    """Without a teacher it can only say what form its student has."""

    def __init__(
        self, config: DistillConfig, env: Env, devices: int = 1, teacher: Teacher | None = None
    ) -> None:
        config._require_fit(env.spec)
        super().__init__(config, env, devices)
        self.config, self.steps_per_update = config, self.worlds * config.horizon
        self._teacher = teacher
        self._collect = Program(self.collect, "some" if env._is_light else "full")
        self._improve = Program(self.improve, "full" if env.spec.image else "some")

    def networks(self, seed: int) -> Actor:
        return self.config._new_actor(self.env.spec, np.random.default_rng(seed))

    def start(
        self, seed: jax.Array, networks: Actor, hyperparameters: Hyperparameters
    ) -> LearnerState:
        key, env_key = jax.random.split(jax.random.PRNGKey(seed))
        policy = self.config._new_policy(self.env.spec, networks, jnp.float32(_OUTPUT_SCALE))
        student = Student(policy, clipped_adam(hyperparameters).init(networks))
        env_state, observation = self.env.reset(shards.own(env_key), stagger=True)
        memories = {"memory": policy.blank_memory(observation)}
        if self._teacher:
            memories["teacher_memory"] = self._teacher.policy.blank_memory(observation)
        return LearnerState(student, env_state, with_memory(observation, **memories), key)

    def iterate(
        self,
        state: LearnerState,
        step: ArrayLike,
        update_scale: ArrayLike,
        hyperparameters: Hyperparameters,
    ) -> tuple[LearnerState, Metrics]:
        (env_state, observation), key, lesson, summary = self._collect(
            state.agent.policy, (state.env, state.observation), state.key, hyperparameters
        )
        student, metrics = self._improve(state.agent, lesson, update_scale, hyperparameters)
        return LearnerState(student, env_state, observation, key), metrics | summary

    def collect(
        self,
        policy: Policy,
        worlds: tuple[Any, Observation],
        key: jax.Array,
        hyperparameters: Hyperparameters,
    ) -> tuple[tuple[Any, Observation], jax.Array, Lesson, Metrics]:
        teacher = self._teacher
        assert teacher
        env_state, step_env = self.env._begin_rollout(worlds[0], self.config.horizon)

        def step(carry: tuple[Any, Observation], noise: jax.Array) -> tuple[Any, Any]:
            env_state, observation = carry
            own = observation.get("memory", policy.blank_memory(observation))
            theirs = observation.get("teacher_memory", teacher.policy.blank_memory(observation))
            inputs, action, own = policy.advance(observation, own)
            label, theirs = teacher.policy.act(teacher.view(observation), theirs)
            env_state, transition = step_env(env_state, action + noise)
            seen = {group: observation[group] for group in ("actor", "critic")}
            lesson = Lesson(seen, inputs, label, jnp.float32(~transition.diverged))
            own, theirs = (jnp.where(transition.done[:, None], 0, each) for each in (own, theirs))
            observation = with_memory(transition.observation, memory=own, teacher_memory=theirs)
            lean = dataclasses.replace(transition, observation={}, final_observation={})
            return (env_state, observation), (lesson, lean)

        key, noise_key = jax.random.split(key)
        shape = (self.config.horizon, self.env.worlds, self.env.spec.action_size)
        noise = hyperparameters["action_noise"] * jax.random.normal(noise_key, shape)
        worlds, (lesson, transitions) = jax.lax.scan(step, (env_state, worlds[1]), noise)
        return worlds, key, lesson, summarize(transitions)

    def improve(
        self,
        before: Student,
        lesson: Lesson,
        update_scale: jax.Array,
        hyperparameters: Hyperparameters,
    ) -> tuple[Student, Metrics]:
        config, rows = self.config, jax.tree.map(as_rows, lesson)
        rate = hyperparameters["learning_rate"] * update_scale
        learn = functools.partial(_gradient_step, hyperparameters | {"learning_rate": rate})
        minibatches = jax.tree.map(lambda r: split_minibatches(r, config.minibatches), rows)
        student, metrics = jax.lax.scan(
            lambda student, _: jax.lax.scan(learn, student, minibatches),
            before,
            length=config.epochs,
        )
        policy = student.policy.adapted(rows.seen, rows.inputs, rows.weight)
        student, skipped = keep_if_finite(dataclasses.replace(student, policy=policy), before)
        return student, jax.tree.map(jnp.mean, metrics) | skipped


def _gradient_step(
    hyperparameters: Hyperparameters, student: Student, batch: Lesson
) -> tuple[Student, Metrics]:
    def loss(network: Actor) -> tuple[jax.Array, Metrics]:
        action, guess = dataclasses.replace(student.policy, network=network).outputs(batch.inputs)
        error = jnp.mean(batch.weight[:, None] * (action - batch.label) ** 2)
        total = error / _OUTPUT_SCALE**2
        if guess is not None:
            state = jax.nn.standardize(batch.seen["critic"], axis=0)
            missed = jnp.mean(batch.weight[:, None] * (guess - state) ** 2)
            total += hyperparameters["state_loss_weight"] * missed
        return total, {"distill/action_error": jnp.sqrt(error)}

    network = student.policy.network
    gradient, metrics = jax.grad(loss, has_aux=True)(network)
    network, optimizer = descend(
        clipped_adam(hyperparameters),
        network,
        gradient,
        student.optimizer,
        hyperparameters["learning_rate"],
    )
    policy = dataclasses.replace(student.policy, network=network)
    return Student(policy, optimizer), shards.mean(metrics)
