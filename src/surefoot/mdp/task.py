"""The class that every task extends."""

import abc
import dataclasses
import functools
import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from surefoot.core.errors import require
from surefoot.core.options import require_positive
from surefoot.mdp.actions import Actions
from surefoot.mdp.curriculum import Curriculum, WorldCurriculum
from surefoot.mdp.pixels import Pixels
from surefoot.mdp.recipe import Recipe
from surefoot.mdp.scene import add_overview, allow_any_inertia, strip_decorations
from surefoot.mdp.world import World

# A file's own limit on MuJoCo's memory was set for fewer contacts than exploration brings about.
_SMALLEST_ARENA = 2**23

Terms = dict[str, jax.Array]

# Named observation groups, flattened, to an action in [-1, 1].
Act = Callable[[dict[str, jax.Array]], jax.Array]


class Controller(NamedTuple):
    """All that runs on the robot, as one pure function of named arrays."""

    function: Callable[[Terms], Terms]
    inputs: dict[str, tuple[int, ...]]
    metadata: dict[str, Any]
    actor_terms: dict[str, int] | None = None
    """The size of each term that it shows the policy, to be checked against `observe`."""


class Symmetry(NamedTuple):
    """How left and right swap, which lets PPO make the policy symmetric."""

    action: np.ndarray
    """A row of actions times this matrix is their mirror image."""
    observation: Callable[[jax.Array], jax.Array] | None = None
    """Mirrors the actor's terms, end to end. Without it, `observe` gives a "mirrored" group."""


class Steering(NamedTuple):
    """How a person's joystick reaches the task in `surefoot play`."""

    limits: tuple[float, float, float]
    """The highest forward, sideways and turning speed."""
    apply: Callable[[World, jax.Array], World]


class KeptFile(NamedTuple):
    """Content for a run to keep in place of a file that the user named."""

    name: str
    content: bytes


@dataclasses.dataclass(frozen=True, kw_only=True)
class Task(abc.ABC):
    """Something to learn, written for one world in `jax.numpy`.

    A control step calls `act`, steps the physics, and then calls `reward`, `check_endings`,
    `measure`, `update` and `observe`. Dataclass fields are the task's options.
    """

    control_dt: float = 0.02
    """Seconds between actions; a multiple of the model's time step."""
    episode_length: int = 500
    """Control steps before an episode times out."""
    pixels: Pixels = dataclasses.field(default_factory=Pixels)

    fields: ClassVar[tuple[str, ...]] = ()
    """The further `MjData` fields that the task reads or sets, besides those of its parents."""
    units: ClassVar[dict[str, str]] = {}
    """The unit of each of the actor's terms, for the exported policy's metadata."""

    @abc.abstractmethod
    def build(self) -> mujoco.MjSpec:
        """The scene."""

    @abc.abstractmethod
    def reset(self, world: World, key: jax.Array) -> World:
        """Draw a start state, and set all memory that the episode will use."""

    @abc.abstractmethod
    def observe(self, world: World, key: jax.Array) -> dict[str, Terms]:
        """Groups of named terms. By default the networks read "actor" and, if given, "critic"."""

    @abc.abstractmethod
    def reward(self, world: World, action: jax.Array) -> Terms:
        """Named scalars, whose sum is the reward."""

    def randomize(self, key: jax.Array) -> Terms:
        """New values for whole `MjModel` fields, such as "body_mass", drawn for each episode."""
        return {}

    def act(self, world: World, action: jax.Array, key: jax.Array) -> World:
        """Set `ctrl` from an action in [-1, 1]."""
        return world.replace(ctrl=self.actions.offset + self.actions.scale * action)

    def check_endings(self, world: World) -> dict[str, jax.Array]:
        """Whether each cause ends the episode here. Every cause but "success" is a failure."""
        return {}

    def failed(self, world: World) -> jax.Array | bool:
        """Whether the episode ends in failure. Override this for a task with one nameless cause."""
        causes = [ends for name, ends in self.check_endings(world).items() if name != "success"]
        return functools.reduce(jnp.logical_or, causes, False)  # type: ignore[arg-type]

    def measure(self, world: World) -> dict[str, jax.Array | tuple[jax.Array, jax.Array]]:
        """Named scalars that evaluation averages over steps. A pair is (value, weight)."""
        return {}

    def update(self, world: World, key: jax.Array) -> World:
        """What happens between steps: new goals, pushes, bookkeeping."""
        return world

    @functools.cached_property
    def actions(self) -> Actions:
        """By default, one action spans each actuator's control range."""
        model = self.model
        low, high = np.where(
            model.actuator_ctrllimited[:, None], model.actuator_ctrlrange, [-1, 1]
        ).T
        names = tuple(
            model.actuator(index).name + (f"[{control}]" if count > 1 else "")
            for index, count in enumerate(model.actuator_ctrlnum)
            for control in range(count)
        )
        return Actions(names, (high + low) / 2, (high - low) / 2, "ctrl")

    @functools.cached_property
    def model(self) -> mujoco.MjModel:
        """The scene. With no camera in use, it lacks the geoms that are only for looking at."""
        spec = self.build()
        require(
            isinstance(spec, mujoco.MjSpec), f"it must return an MjSpec, not {type(spec).__name__}."
        )
        if not self.pixels.cameras:
            strip_decorations(spec)
        elif set(self.pixels.cameras) - {camera.name for camera in spec.cameras}:
            add_overview(spec)  # only when it is missed, since it may renumber the others
        if type(self).randomize is not Task.randomize:
            allow_any_inertia(spec)
        model = spec.compile()
        if model.narena < _SMALLEST_ARENA:
            spec.memory = 8 * _SMALLEST_ARENA
            model = spec.compile()
        return model

    @property
    def substeps(self) -> int:
        timestep = self.model.opt.timestep
        count = round(self.control_dt / timestep)
        require(
            math.isclose(count * timestep, self.control_dt),
            f"task.control_dt is {self.control_dt} s, which is no multiple of the model's time "
            f"step, {timestep} s.",
        )
        return count

    # The optional parts. Their names are long so as not to collide with a task's own options.

    def declare_recipes(self) -> dict[str, Recipe]:
        """The tuned defaults, by algorithm. TQC uses SAC's unless it has its own."""
        return {"ppo": Recipe(2_000_000), "sac": Recipe(250_000)}

    def declare_curricula(self) -> Mapping[str, Curriculum | WorldCurriculum]:
        return {}

    def declare_symmetry(self) -> Symmetry | None:
        return None

    def declare_controller(self, act: Act) -> Controller | None:
        """What to export, where that is more than the map from observation to action."""
        return None

    def declare_files(self) -> dict[str, str | Path | KeptFile]:
        """Files or folders for a run to keep, each under the name of the option that points to it.

        When the run is opened, that option points to the run's copy.
        """
        return {}

    def declare_steering(self) -> Steering | None:
        return None

    def draw_markers(self, world: World) -> jax.Array:
        """Line segments for videos and the viewer to show, as (segments, 2, 3)."""
        return jnp.zeros((0, 2, 3))

    def draw_ghost(self, world: World) -> jax.Array | None:
        """The `qpos` of a pale copy of the robot, for videos and the viewer to show."""
        return None

    def declare_video_seconds(self) -> float | None:
        """How long its videos last, where the usual length does not suit."""
        return None

    def adapted_for_video(self) -> Self:
        return self

    def adapted_for_play(self) -> Self:
        """The task with nothing left to chance that a person is to decide."""
        return self

    def find_warnings(self) -> Iterator[str]:
        """Sentences to show before training starts."""
        yield from ()

    def __post_init__(self) -> None:
        require_positive(self, "task.", "control_dt", "episode_length")
        require(self.episode_length < 2**31, "task.episode_length must be below 2^31.")
        # Python would silently ignore these, and use the parent's default.
        for cls in type(self).__mro__:
            declared = inspect.get_annotations(cls) if "__dataclass_fields__" in vars(cls) else ()
            for name in vars(cls).keys() & {field.name for field in dataclasses.fields(self)}:
                require(
                    name in declared,
                    f"{cls.__name__}.{name} is an option. To set it, give it a type annotation and "
                    f"decorate {cls.__name__} with @dataclass(frozen=True).",
                )
