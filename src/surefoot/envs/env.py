"""The boundary between environments and learners."""

import abc
import dataclasses
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from surefoot.core.errors import Overflow, require
from surefoot.jax_utils import shards
from surefoot.jax_utils.trees import named_leaves

if TYPE_CHECKING:  # learners import this module, and know no MuJoCo
    from surefoot.mdp.actions import Actions
    from surefoot.mdp.task import Act, Controller
    from surefoot.sim.engines import EngineName
    from surefoot.sim.engines.engine import EngineOptions

# One (worlds, size) array for each group: "actor", "critic", with a mirror "mirrored", and any
# others that the task has.
# With cameras, "pixels" is uint8 (worlds, height, width, channels), with the newest frame first.
Observation = dict[str, jax.Array]

# The fault of a world whose contacts did not fit the engine's buffers. It outranks the others,
# and is raised by the number of times that the buffers must double.
OVERFLOW_FAULT = 2**20


# Where a student's observation holds each group that its teacher reads.
TEACHER_GROUPS = {"actor": "teacher/actor", "mirrored": "teacher/mirrored"}


class TeacherInputs(NamedTuple):
    groups: tuple[str, ...]
    """Those that it read in its own task, where its terms are looked for first."""
    terms: dict[str, int]
    is_mirrored: bool


@dataclasses.dataclass(frozen=True)
class NetworkInputs:
    """The task's observation groups that each network reads, end to end."""

    actor: tuple[str, ...] = ("actor",)
    critic: tuple[str, ...] = ("critic",)
    teacher: TeacherInputs | None = dataclasses.field(default=None, compare=False)


@dataclasses.dataclass(frozen=True)
class EnvRequest:
    """All that decides an environment, besides its task."""

    worlds: int
    physics: "EngineName"
    options: "EngineOptions"
    time_limit: int | None
    inputs: NetworkInputs


@dataclasses.dataclass(frozen=True)
class EnvSpec:
    observation_sizes: dict[str, int]
    action_size: int
    episode_length: int
    action_mirror: np.ndarray | None = None
    """Swaps left and right in an action. "mirrored" is the actor's view of a mirrored world."""
    faults: tuple[str, ...] = ()
    """Where a NaN can come from, in words. `Transition.fault` counts these from 1."""
    image: tuple[int, int, int] | None = None
    """The shape of one world's "pixels", if the actor looks through cameras."""
    image_history: int = 1
    """How many frames share those channels."""


class Transition(eqx.Module):
    """What one step did to each world. A world whose episode ended has already been reset."""

    observation: Observation
    """What to act on next."""
    final_observation: Observation
    """What this step led to, before any reset."""
    reward: jax.Array
    terminated: jax.Array
    """The task failed or succeeded, and nothing follows."""
    truncated: jax.Array
    """Time ran out; the episode could have gone on."""
    diverged: jax.Array
    """The physics or the task gave numbers that mean nothing. Do not learn from this step."""
    fault: jax.Array
    """If the task gave them, its place in `EnvSpec.faults`. Otherwise 0, or an overflow."""
    reward_terms: dict[str, jax.Array]
    measures: dict[str, tuple[jax.Array, jax.Array]]
    """The task's own measures, as (value, weight)."""
    level: jax.Array | None = None
    """The state of the curriculum named "level", if there is one."""
    endings: dict[str, jax.Array] = eqx.field(default_factory=dict)
    """For each cause, whether it ended the episode. Several may at once."""
    curriculum: dict[str, Any] = eqx.field(default_factory=dict)
    """The state of each curriculum. One that each world has of its own has a row for each."""

    @property
    def failed(self) -> jax.Array:
        return self.terminated & ~self.endings.get("success", np.False_)

    @property
    def done(self) -> jax.Array:
        return self.terminated | self.truncated | self.diverged


class EnvState(eqx.Module):
    episodes: Any
    """Each array in it has a row for each world."""
    key: jax.Array
    curriculum: dict[str, Any] | None = None
    """In training, the state of each curriculum that all worlds share."""


Step = Callable[[Any, jax.Array], tuple[Any, Transition]]


class Env(abc.ABC):
    """A batch of worlds that run one task, as `load` returns it.

    `reset` and `step` are pure functions and can be jitted. An observation is a dict with a
    `(worlds, size)` array for each group: "actor", "critic", "mirrored" for a symmetric robot, and
    the task's other groups. With cameras, "pixels" is uint8 `(worlds, height, width, channels)`.
    """

    worlds: int
    """The number of parallel worlds."""
    spec: EnvSpec
    """The sizes: `observation_sizes` by group, `action_size`, `episode_length` and `image`."""
    actions: "Actions"
    """The name of each action, and the command that the action stands for."""
    control_dt: float | None
    """The time between actions in s, or None if the environment does not state one."""
    bytes_per_world: int
    _can_be_filmed = True
    _is_light = False
    """Whether its heavy work, the physics, is done outside of compiled programs."""

    @abc.abstractmethod
    def reset(self, key: jax.Array, *, stagger: bool = False) -> tuple[Any, Observation]:
        """Start an episode in every world.

        Args:
            key: A JAX random key.
            stagger: Set this for training. The first episodes are then cut short at random, to
                spread the resets over time, and the task's curricula begin at their start.

        Returns:
            The state to pass to `step`, and the first observation.
        """

    @abc.abstractmethod
    def step(
        self, state: Any, action: jax.Array, *, restart: bool = True
    ) -> tuple[Any, Transition]:
        """Advance every world by one control step.

        Args:
            state: The state from `reset` or from the previous `step`.
            action: An array of shape `(worlds, action_size)`, which is clipped to [-1, 1].
            restart: Whether to reset the worlds whose episodes end. Otherwise, a world's values are
                meaningless once the world is done.

        Returns:
            The next state and a transition. The transition has `observation`, `final_observation`
                (from before any reset), `reward`, `reward_terms`, `terminated`, `truncated`,
                `diverged`, `done`, `endings` and `measures`.
        """

    @property
    def term_sizes(self) -> dict[str, dict[str, int]]:
        """For "actor" and "critic", the size of each term that the network reads, in order."""
        return {group: {group: self.spec.observation_sizes[group]} for group in ("actor", "critic")}

    @property
    def actor_terms(self) -> dict[str, int]:
        """The size of each term that the actor reads, by name and in order."""
        return self.term_sizes["actor"]

    def restore(self, state: Any, observation: Observation) -> tuple[Any, Observation, str] | None:
        """Restore whatever the environment keeps outside a state that was loaded from disk.

        Returns:
            None if the state is restored exactly. Otherwise, the state and the observation to
                continue from, and the reason.
        """
        return None

    def _begin_rollout(self, state: Any, steps: int) -> tuple[Any, Step]:
        """The state to start from, and the quickest form of `step` for so many steps in a row."""
        return state, self.step

    def _controller(self, act: "Act") -> "Controller | None":
        """What to export, where that is more than the map from observation to action."""
        return None

    def _mirrored(self, actor: jax.Array) -> jax.Array | None:
        """The "mirrored" group, where it follows from the actor's."""
        return None

    def _units(self) -> dict[str, str]:
        return {}

    def _warnings(self) -> Iterator[str]:
        yield from ()

    def _cure_for_divergence(self) -> str:
        return "Shorten the model's time step, add damping or armature, or weaken the motors."

    def _native_seconds(self) -> float:
        """Spent in the native engine so far."""
        return 0.0

    def _bounded(self, action: jax.Array) -> jax.Array:
        shape = (self.worlds, self.spec.action_size)
        require(action.shape == shape, f"The action must have shape {shape}, not {action.shape}.")
        return jnp.clip(jnp.nan_to_num(action), -1, 1)


def with_overflow(fault: jax.Array, doublings: jax.Array) -> jax.Array:
    return jnp.where(doublings > 0, OVERFLOW_FAULT + doublings, fault)


def raise_if_overflowed(fault: int) -> None:
    if fault > OVERFLOW_FAULT:
        raise Overflow(fault - OVERFLOW_FAULT)


def zero_if(condition: jax.Array, tree: Any) -> Any:
    return jax.tree.map(lambda leaf: jnp.where(condition, 0.0, leaf), tree)


def summarize(transitions: Transition) -> dict[str, jax.Array]:
    """Metrics over any number of steps of any number of worlds."""
    level = {} if transitions.level is None else {"train/level": transitions.level.mean()}
    means = level | {"train/reward": transitions.reward.mean()}
    others = {name: state for name, state in transitions.curriculum.items() if name != "level"}
    means |= {f"curriculum/{name}": state.mean() for name, state in named_leaves(others).items()}
    means |= {f"reward/{name}": term.mean() for name, term in transitions.reward_terms.items()}
    counts = {
        "train/failures": transitions.failed.sum(),
        "train/diverged": transitions.diverged.sum(),
    }
    counts |= {f"ending/{cause}": ended.sum() for cause, ended in transitions.endings.items()}
    fault = {"fault": jnp.max(transitions.fault)}
    return shards.mean(means) | shards.total(counts) | shards.largest(fault)


def merge_summaries(a: dict[str, jax.Array], b: dict[str, jax.Array]) -> dict[str, jax.Array]:
    """Adds up the means too, for `averaged` to divide."""
    return jax.tree.map(jnp.add, a, b) | {"fault": jnp.maximum(a["fault"], b["fault"])}


def averaged(merged: dict[str, jax.Array], count: jax.Array) -> dict[str, jax.Array]:
    prefixes = "train/reward", "train/level", "reward/", "curriculum/"
    means = (name for name in merged if name.startswith(prefixes))
    return merged | {name: merged[name] / count for name in means}
