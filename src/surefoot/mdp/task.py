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
"""Arrays by name, such as the terms of an observation or of a reward."""

# Named observation groups, flattened, to an action in [-1, 1].
Act = Callable[[dict[str, jax.Array]], jax.Array]


class Controller(NamedTuple):
    """Everything that runs on the robot, as one pure function that is exported to ONNX."""

    function: Callable[[Terms], Terms]
    """Computes the named outputs from the named inputs, for one robot."""
    inputs: dict[str, tuple[int, ...]]
    """The shape of each input, by name."""
    metadata: dict[str, Any]
    """The values to store in the exported file's metadata."""
    actor_terms: dict[str, int] | None = None
    """The size of each term that the policy is shown, to be checked against `observe`."""


class Symmetry(NamedTuple):
    """A task's left-right symmetry, which lets PPO make the policy symmetric."""

    action: np.ndarray
    """A row of actions times this matrix is their mirror image."""
    observation: Callable[[jax.Array], jax.Array] | None = None
    """Mirrors the actor's flat observation. If None, `observe` must give a "mirrored" group."""


class Steering(NamedTuple):
    """How a person's joystick reaches the task in `surefoot play`."""

    limits: tuple[float, float, float]
    """The highest forward, sideways and turning speed."""
    apply: Callable[[World, jax.Array], World]
    """A function `apply(world, command)` that returns the world with the joystick's command."""


class KeptFile(NamedTuple):
    """Content for a run to keep in place of a file that the user named."""

    name: str
    """The name of the file in the run."""
    content: bytes
    """The bytes of the file."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Task(abc.ABC):
    """The base class of every task. A task is written for one world, in `jax.numpy`.

    A subclass defines `build`, `reset`, `observe` and `reward`. A control step calls `act`, steps
    the physics, and then calls `reward`, `check_endings`, `measure`, `update` and `observe`.
    Dataclass fields are the task's options.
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
        """Return the scene as an uncompiled `MjSpec`."""

    @abc.abstractmethod
    def reset(self, world: World, key: jax.Array) -> World:
        """Return the world in a random start state, with all memory that the episode uses."""

    @abc.abstractmethod
    def observe(self, world: World, key: jax.Array) -> dict[str, Terms]:
        """Return the observation, as groups of named terms.

        By default, the actor reads the group "actor". The critic reads "critic" if there is such a
        group, and otherwise "actor".
        """

    @abc.abstractmethod
    def reward(self, world: World, action: jax.Array) -> Terms:
        """Return the reward terms: named scalars whose sum is the step's reward."""

    def randomize(self, key: jax.Array) -> Terms:
        """Draw an episode's values for whole `MjModel` fields, such as "body_mass", by name."""
        return {}

    def act(self, world: World, action: jax.Array, key: jax.Array) -> World:
        """Return the world with `ctrl` set from an action in [-1, 1]."""
        return world.replace(ctrl=self.actions.offset + self.actions.scale * action)

    def check_endings(self, world: World) -> dict[str, jax.Array]:
        """Return whether each named cause ends the episode. All but "success" are failures."""
        return {}

    def failed(self, world: World) -> jax.Array | bool:
        """Return whether the episode ends in failure. Override this for a single unnamed cause."""
        causes = [ends for name, ends in self.check_endings(world).items() if name != "success"]
        return functools.reduce(jnp.logical_or, causes, False)  # type: ignore[arg-type]

    def measure(self, world: World) -> dict[str, jax.Array | tuple[jax.Array, jax.Array]]:
        """Return named scalars for evaluation to average over steps. A pair is (value, weight)."""
        return {}

    def update(self, world: World, key: jax.Array) -> World:
        """Return the world after the changes between steps, such as new goals and pushes."""
        return world

    @functools.cached_property
    def actions(self) -> Actions:
        """The commands that actions stand for. By default, each spans an actuator's range."""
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
        """The compiled scene. Purely visual geoms are left out unless a camera is in use."""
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
        """The number of physics steps in one control step."""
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
        """Return the tuned defaults by algorithm. TQC uses SAC's recipe unless it has its own."""
        return {"ppo": Recipe(2_000_000), "sac": Recipe(250_000)}

    def declare_curricula(self) -> Mapping[str, Curriculum | WorldCurriculum]:
        """Return the task's curricula by name. A world has their states in `world.curriculum`."""
        return {}

    def declare_symmetry(self) -> Symmetry | None:
        """Return the task's left-right symmetry, or None if the task has none."""
        return None

    def declare_controller(self, act: Act) -> Controller | None:
        """Return the controller to export, or None to export only the policy.

        Args:
            act: The policy, as a function from flat observation groups to an action in [-1, 1].
        """
        return None

    def declare_files(self) -> dict[str, str | Path | KeptFile]:
        """Return the files or folders for a run to keep, by the names of their options.

        When the run is opened, each of those options points to the run's copy.
        """
        return {}

    def declare_steering(self) -> Steering | None:
        """Return how a joystick steers the task in `surefoot play`, or None for no steering."""
        return None

    def draw_markers(self, world: World) -> jax.Array:
        """Return line segments for videos and the viewer to show, as (segments, 2, 3)."""
        return jnp.zeros((0, 2, 3))

    def draw_ghost(self, world: World) -> jax.Array | None:
        """Return the `qpos` of a pale copy of the robot for videos and the viewer, or None."""
        return None

    def declare_video_seconds(self) -> float | None:
        """Return the default length of the task's videos in s, or None for the usual length."""
        return None

    def adapted_for_video(self) -> Self:
        """Return the variant of the task to film, such as one with a fixed tour of commands."""
        return self

    def adapted_for_play(self) -> Self:
        """Return the variant of the task for live play, such as one without random commands."""
        return self

    def find_warnings(self) -> Iterator[str]:
        """Yield warnings to show before training starts, as whole sentences."""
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
